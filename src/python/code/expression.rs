//! An expression or a simple statement by value: without its layout, its redundant parentheses and
//! the way in which its strings are quoted.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use ruff_python_ast::token::{Token, TokenKind};
use ruff_python_ast::visitor::source_order::{SourceOrderVisitor, TraversalSignal};
use ruff_python_ast::{AnyNodeRef, Expr, NodeKind};
use ruff_text_size::{Ranged, TextRange};

/// What is nested deeper is compared by its text.
const DEEPEST: usize = 100;

/// A part of a syntax tree. Two are equal if they are the same code.
#[derive(Clone, Debug)]
pub struct Node {
    pub shape: Shape,
    pub children: Vec<Node>,
    /// What tells it from the other items of a list: the name of a keyword or a parameter, a dict's
    /// key, or else its value.
    pub key: u64,
    pub value: u64,
}

/// What the order of a node's children means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// A name, a literal, or with no letter or digit in it, an operator.
    Word,
    Operator,
    /// Its order matters.
    Ordered(NodeKind),
    /// Each child's very index matters: a tuple, positional arguments or parameters.
    Positional,
    /// Keyword arguments, keyword-only parameters, a set, `__all__`, the values of a `Literal`.
    Unordered,
    /// Later items override earlier ones.
    Dict,
    /// An item of a dict with `**`.
    Unpacking,
    /// A line of a file that is not Python, with its words.
    Line,
}

pub fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl Node {
    pub fn word(text: impl Hash) -> Self {
        Self { shape: Shape::Word, children: Vec::new(), key: hash(&text), value: hash(&text) }
    }

    pub fn of(shape: Shape, children: Vec<Self>) -> Self {
        let value = hash((shape, Vec::from_iter(children.iter().map(|child| child.value))));
        Self { shape, children, key: value, value }
    }

    /// A string or a line of text, which is known by its `value` and has its words as children.
    pub fn text(shape: Shape, value: impl Hash, text: &str) -> Self {
        let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        Self { shape, children: words.map(Self::word).collect(), ..Self::word(value) }
    }

    /// The values of its names and numbers, and of the words in its strings.
    pub fn words(&self) -> Vec<u64> {
        match self.shape {
            Shape::Word if self.children.is_empty() => vec![self.value],
            _ => self.children.iter().flat_map(Self::words).collect(),
        }
    }
}

/// A node that is being read, or one that is read and waits for its parent.
enum Part {
    Code(TextRange, Node),
    /// A piece of a string, which joins those beside it.
    Text(TextRange, Vec<u8>),
}

/// Reads nodes of one file.
pub struct NodeReader<'a> {
    text: &'a str,
    tokens: &'a [Token],
    /// The children so far of each node that has been entered.
    open: Vec<Vec<Part>>,
}

impl<'a> NodeReader<'a> {
    pub fn new(text: &'a str, tokens: &'a [Token]) -> Self {
        Self { text, tokens, open: Vec::new() }
    }

    /// The nodes that `visit` leads to.
    pub fn read(&mut self, visit: impl FnOnce(&mut Self)) -> Vec<Node> {
        self.open.push(Vec::new());
        visit(self);
        nodes(self.open.pop().unwrap_or_default())
    }

    /// The tokens in `range` that mean something which the tree's shape does not.
    fn tokens_in(&self, range: TextRange) -> impl Iterator<Item = Node> {
        use TokenKind::*;
        let first = self.tokens.partition_point(|token| token.start() < range.start());
        let inside =
            self.tokens[first..].iter().take_while(move |token| token.end() <= range.end());
        let is_layout = |kind| {
            matches!(
                kind,
                Lpar | Rpar
                    | Comma
                    | Semi
                    | Comment
                    | Newline
                    | NonLogicalNewline
                    | Indent
                    | Dedent
            )
        };
        inside.filter(move |token| !is_layout(token.kind())).map(|token| {
            let text = &self.text[token.range()];
            let shape =
                if text.contains(char::is_alphanumeric) { Shape::Word } else { Shape::Operator };
            Node { shape, ..Node::word(text) }
        })
    }

    /// A node's children, with its own tokens between them.
    fn with_tokens(&self, range: TextRange, parts: Vec<Part>) -> Vec<Node> {
        let (mut children, mut done) = (Vec::new(), range.start());
        for part in parts {
            let (Part::Code(own, _) | Part::Text(own, _)) = part;
            children.extend(self.tokens_in(TextRange::new(done, own.start().max(done))));
            children.extend(nodes(vec![part]));
            done = own.end().max(done);
        }
        children.extend(self.tokens_in(TextRange::new(done, range.end().max(done))));
        children
    }

    fn node(&self, node: AnyNodeRef, parts: Vec<Part>) -> Node {
        let ordered = |children| Node::of(Shape::Ordered(node.kind()), children);
        let named = |name: &str, node: Node| Node { key: hash(name), ..node };
        match node {
            _ if self.open.len() > DEEPEST => Node::word(&self.text[node.range()]),
            AnyNodeRef::ExprStringLiteral(_)
            | AnyNodeRef::ExprBytesLiteral(_)
            | AnyNodeRef::ExprFString(_)
            | AnyNodeRef::ExprTString(_) => {
                let source = self.text[node.range()].trim_start_matches(char::is_alphabetic);
                Node::text(Shape::Word, ordered(nodes(parts)).value, source)
            }
            AnyNodeRef::ExprNumberLiteral(number) => Node::word(format!("{:?}", number.value)),
            AnyNodeRef::ExprTuple(_) => Node::of(Shape::Positional, nodes(parts)),
            AnyNodeRef::ExprSubscript(one) if self.text[one.value.range()].ends_with("Literal") => {
                let any_order = |one: Node| match one.shape {
                    Shape::Positional => Node::of(Shape::Unordered, one.children),
                    _ => one,
                };
                ordered(nodes(parts).into_iter().map(any_order).collect())
            }
            AnyNodeRef::ExprSet(_) => Node::of(Shape::Unordered, nodes(parts)),
            AnyNodeRef::ExprDict(dict) => {
                let mut children = nodes(parts).into_iter();
                let item = |item: &ruff_python_ast::DictItem| {
                    let own =
                        Vec::from_iter(children.by_ref().take(1 + usize::from(item.key.is_some())));
                    match &own[..] {
                        [key, _] => Node { key: key.value, ..ordered(own) },
                        _ => Node::of(Shape::Unpacking, own),
                    }
                };
                Node::of(Shape::Dict, dict.items.iter().map(item).collect())
            }
            AnyNodeRef::Arguments(_) => {
                let is_keyword = |one: &Node| one.shape == Shape::Ordered(NodeKind::Keyword);
                let (keywords, others) = nodes(parts).into_iter().partition(is_keyword);
                ordered(vec![
                    Node::of(Shape::Positional, others),
                    Node::of(Shape::Unordered, keywords),
                ])
            }
            AnyNodeRef::Parameters(all) => {
                let mut rest = nodes(parts).into_iter();
                let mut take = |shape, count| Node::of(shape, rest.by_ref().take(count).collect());
                ordered(vec![
                    take(Shape::Positional, all.posonlyargs.len()),
                    take(Shape::Positional, all.args.len()),
                    take(Shape::Positional, all.vararg.iter().len()),
                    take(Shape::Unordered, all.kwonlyargs.len()),
                    take(Shape::Positional, all.kwarg.iter().len()),
                ])
            }
            AnyNodeRef::ParameterWithDefault(one) => {
                named(&one.parameter.name, ordered(self.with_tokens(node.range(), parts)))
            }
            AnyNodeRef::Keyword(keyword) if let Some(name) = &keyword.arg => {
                named(name, ordered(self.with_tokens(node.range(), parts)))
            }
            AnyNodeRef::StmtAssign(assign)
                if matches!(&assign.targets[..], [Expr::Name(name)] if name.id == "__all__")
                    && assign.value.is_list_expr() =>
            {
                let mut children = nodes(parts);
                let list = children.pop().into_iter().flat_map(|list| list.children);
                let names = list.filter(|item| item.shape != Shape::Operator).collect();
                children.push(Node::of(Shape::Unordered, names));
                ordered(children)
            }
            _ => ordered(self.with_tokens(node.range(), parts)),
        }
    }
}

fn nodes(parts: Vec<Part>) -> Vec<Node> {
    let node = |part| match part {
        Part::Code(_, node) => node,
        Part::Text(_, text) => Node::word(text),
    };
    parts.into_iter().map(node).collect()
}

impl<'a> SourceOrderVisitor<'a> for NodeReader<'_> {
    fn enter_node(&mut self, _: AnyNodeRef<'a>) -> TraversalSignal {
        self.open.push(Vec::new());
        if self.open.len() > DEEPEST + 1 {
            TraversalSignal::Skip
        } else {
            TraversalSignal::Traverse
        }
    }

    fn leave_node(&mut self, node: AnyNodeRef<'a>) {
        let (parts, range) = (self.open.pop().unwrap_or_default(), node.range());
        let new = match node {
            AnyNodeRef::StringLiteral(one) => vec![Part::Text(range, one.value.as_bytes().into())],
            AnyNodeRef::BytesLiteral(one) => vec![Part::Text(range, one.value.to_vec())],
            AnyNodeRef::InterpolatedStringLiteralElement(one) => {
                vec![Part::Text(range, one.value.as_bytes().into())]
            }
            AnyNodeRef::FString(_) | AnyNodeRef::TString(_) => parts,
            _ => vec![Part::Code(range, self.node(node, parts))],
        };
        let Some(siblings) = self.open.last_mut() else { return };
        for part in new {
            match (siblings.last_mut(), part) {
                (Some(Part::Text(all, text)), Part::Text(range, more)) => {
                    *all = all.cover(range);
                    text.extend(more);
                }
                (_, part) => siblings.push(part),
            }
        }
    }
}
