//! The plan's prompts: cut afresh, or rebuilt from an earlier run and verified.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::args::Args;
use super::corpus::{Corpus, MAX_BYTES};
use super::cut::Cut;
use super::plan::{Kind, Plan, PlannedRequest};
use super::rows::ProbeRow;
use crate::files;
use crate::server::Server;
use common::console::Progress;
use common::{Result, Sha256, invalid, read_text, refused};

/// A repetition and a length in tokens. The modes share prompts, so they differ only in the hit.
type Key = (u64, u64);

fn key(request: &PlannedRequest) -> Key {
    (request.rep, request.prompt_tokens)
}

/// A prompt that the server has counted.
pub struct Prompt {
    pub text: String,
    pub cut: Cut,
}

/// Every prompt of a plan.
pub struct Prompts<'a> {
    server: &'a Server,
    args: &'a Args,
    corpus: &'a Corpus,
    /// What the chat route counts in a prompt beyond what `/tokenize` does. It is not zero where
    /// the two render a chat differently, as they do for gpt-oss before vLLM 0.33.
    pub tokenize_offset: i64,
    by_key: BTreeMap<Key, Prompt>,
}

impl<'a> Prompts<'a> {
    /// Cuts all prompts before any is sent, so that a corpus that is too short wastes no GPU time.
    pub fn cut(
        server: &'a Server,
        args: &'a Args,
        plan: &Plan,
        corpus: &'a Corpus,
        earlier: Option<&EarlierCuts>,
    ) -> Result<Self> {
        let tokenize_offset = earlier.map_or(0, |earlier| earlier.tokenize_offset);
        let mut prompts = Self { server, args, corpus, tokenize_offset, by_key: BTreeMap::new() };
        prompts.make_all(plan, earlier)?;
        Ok(prompts)
    }

    /// Cuts all prompts again, because the chat route counts `more` tokens than was assumed.
    pub fn cut_again(&mut self, plan: &Plan, more: i64) -> Result<()> {
        self.tokenize_offset += more;
        self.make_all(plan, None)
    }

    pub fn of(&self, request: &PlannedRequest) -> &Prompt {
        &self.by_key[&key(request)]
    }

    fn make_all(&mut self, plan: &Plan, earlier: Option<&EarlierCuts>) -> Result<()> {
        let Self { server, args, corpus, tokenize_offset, .. } = *self;
        let mut count = |prompt: &str| {
            args.check_deadline()?;
            Ok(server.tokenize(prompt)?.count.saturating_add_signed(tokenize_offset))
        };
        let keys: BTreeSet<Key> = plan.requests.iter().map(key).collect();
        let mut progress = Progress::new("cutting", keys.len() as u64);
        self.by_key.clear();
        for rep in 1..=args.reps {
            let text = corpus.shuffled(args.seed, rep);
            for &(_, tokens) in keys.range((rep, 0)..(rep + 1, 0)) {
                let status = format!("{tokens} tokens, repetition {rep}");
                progress.set(self.by_key.len() as u64, status);
                let prompt = match earlier {
                    Some(earlier) => earlier.rebuild((rep, tokens), &text, count)?,
                    None => {
                        let cut = Cut::find(&text, tokens, &mut count)?;
                        Prompt { text: cut.apply(&text).expect("the cut is of this text"), cut }
                    }
                };
                self.by_key.insert((rep, tokens), prompt);
            }
        }
        Ok(())
    }
}

/// The cuts in an earlier run's output, each with its prompt's hash.
pub struct EarlierCuts {
    path: PathBuf,
    cuts: BTreeMap<Key, (Cut, Sha256)>,
    tokenize_offset: i64,
}

impl EarlierCuts {
    pub fn read(path: &Path) -> Result<Self> {
        let (mut cuts, mut tokenize_offset) = (BTreeMap::new(), 0);
        for (number, line) in (1..).zip(read_text(path, MAX_BYTES)?.split_inclusive('\n')) {
            if line.trim().is_empty() || line.contains(r#""identity""#) {
                continue;
            }
            match serde_json::from_str::<ProbeRow>(line.trim_end()) {
                Ok(row) if row.request.kind == Kind::Recount => {}
                Ok(row) => {
                    cuts.insert(key(&row.request), (row.cut, row.prompt_sha256));
                    tokenize_offset = row.tokenize_offset;
                }
                // A killed run may end in half a row. If its cut is needed, that is reported.
                Err(error) if error.is_eof() && !line.ends_with('\n') => {}
                Err(error) => {
                    let (path, error) = (path.display(), files::line_error(&error));
                    let error = invalid!("{path}:{number}: not a row of a probe's output: {error}");
                    return Err(error);
                }
            }
        }
        Ok(Self { path: path.to_owned(), cuts, tokenize_offset })
    }

    /// Rebuilds a prompt, and checks that its hash and its count of tokens are still the same.
    fn rebuild(&self, key: Key, text: &str, count: impl Fn(&str) -> Result<u64>) -> Result<Prompt> {
        let (path, (rep, tokens)) = (self.path.display(), key);
        let which = format!("{tokens} tokens for repetition {rep}");
        let Some((cut, hash)) = self.cuts.get(&key) else {
            return Err(invalid!(
                "{path} has no cut of {which}; use that run's --contexts, --reps and --partial-suffix"
            ));
        };
        let Some(text) = cut.apply(text).filter(|prompt| Sha256::of(prompt) == *hash) else {
            return Err(refused!(
                "{path}: the cut of {which} now gives other text; use that run's --corpus and --seed"
            ));
        };
        match count(&text)? {
            counted if counted == tokens => Ok(Prompt { text, cut: *cut }),
            counted => Err(refused!(
                "{path}: the cut of {which} now counts {counted}; the tokenizer, the chat template \
                 or its arguments have changed"
            )),
        }
    }
}
