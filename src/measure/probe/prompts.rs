//! The plan's prompts: cut afresh, or rebuilt from an earlier run and verified.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::args::Args;
use super::corpus::{Corpus, MAX_BYTES};
use super::cut::Cut;
use super::plan::{Plan, Step};
use super::rows::Request;
use crate::base::{Error, Result, Sha256, read_text};
use crate::measure::files;
use crate::measure::server::Server;
use crate::term::console::Progress;

/// A repetition and a length in tokens. The modes share prompts, so they differ only in the hit.
type Key = (u64, u64);

fn key(step: &Step) -> Key {
    (step.rep, step.prompt_tokens)
}

/// A prompt that the server has counted.
pub struct Prompt {
    /// What is sent.
    pub text: String,
    /// What is saved.
    pub cut: Cut,
}

/// Every prompt of a plan.
pub struct Prompts(BTreeMap<Key, Prompt>);

impl Prompts {
    /// Makes them all before any is sent, so that a short corpus wastes no GPU time.
    pub fn cut(
        server: &Server,
        args: &Args,
        plan: &Plan,
        corpus: &Corpus,
        earlier: Option<&EarlierCuts>,
    ) -> Result<Self> {
        let count = |prompt: &str| {
            args.check_deadline()?;
            Ok(server.tokenize(prompt, args.chat_template_kwargs.as_ref())?.count)
        };
        let keys: BTreeSet<Key> = plan.steps.iter().map(key).collect();
        let mut progress = Progress::new("cutting", keys.len() as u64);
        let mut prompts = BTreeMap::new();
        for rep in 1..=args.reps {
            let text = corpus.shuffled(args.seed, rep);
            for &(_, tokens) in keys.range((rep, 0)..(rep + 1, 0)) {
                progress.set(prompts.len() as u64, format!("{tokens} tokens, repetition {rep}"));
                let prompt = match earlier {
                    Some(earlier) => earlier.rebuild((rep, tokens), &text, count)?,
                    None => {
                        let cut = Cut::find(&text, tokens, count)?;
                        Prompt { text: cut.apply(&text).expect("the cut is of this text"), cut }
                    }
                };
                prompts.insert((rep, tokens), prompt);
            }
        }
        Ok(Self(prompts))
    }

    /// The prompt of one of the plan's steps.
    pub fn of(&self, step: &Step) -> &Prompt {
        &self.0[&key(step)]
    }
}

/// The cuts in an earlier run's output, each with its prompt's hash.
pub struct EarlierCuts {
    path: PathBuf,
    cuts: BTreeMap<Key, (Cut, Sha256)>,
}

impl EarlierCuts {
    pub fn read(path: &Path) -> Result<Self> {
        let mut cuts = BTreeMap::new();
        for (number, line) in (1..).zip(read_text(path, MAX_BYTES)?.split_inclusive('\n')) {
            if line.trim().is_empty() || line.contains(r#""identity""#) {
                continue;
            }
            match serde_json::from_str::<Request>(line.trim_end()) {
                Ok(row) => drop(cuts.insert(key(&row.step), (row.cut, row.prompt_sha256))),
                // A killed run may end in half a row. If its cut is needed, that is reported.
                Err(error) if error.is_eof() && !line.ends_with('\n') => {}
                Err(error) => {
                    return Err(Error::invalid(format!(
                        "{}:{number}: not a row of a probe's output: {}",
                        path.display(),
                        files::line_error(&error)
                    )));
                }
            }
        }
        Ok(Self { path: path.to_owned(), cuts })
    }

    /// Trusts nothing: the text must hash as it did, and the server must count it as it did.
    fn rebuild(&self, key: Key, text: &str, count: impl Fn(&str) -> Result<u64>) -> Result<Prompt> {
        let (path, (rep, tokens)) = (self.path.display(), key);
        let which = format!("{tokens} tokens for repetition {rep}");
        let Some((cut, hash)) = self.cuts.get(&key) else {
            return Err(Error::invalid(format!(
                "{path} has no cut of {which}; use that run's --contexts, --reps and --partial-suffix"
            )));
        };
        let Some(text) = cut.apply(text).filter(|prompt| Sha256::of(prompt) == *hash) else {
            return Err(Error::refused(format!(
                "{path}: the cut of {which} now gives other text; use that run's --corpus and --seed"
            )));
        };
        match count(&text)? {
            counted if counted == tokens => Ok(Prompt { text, cut: *cut }),
            counted => Err(Error::refused(format!(
                "{path}: the cut of {which} now counts {counted}; the tokenizer, the chat template \
                 or its arguments have changed"
            ))),
        }
    }
}
