//! Random prompts of a known length.

use fastrand::Rng;

use crate::server::Server;
use common::{Error, Result};

/// Words so common that tokenizers keep each whole. Every prompt then has the length that one
/// calibration found, and no request waits for `/tokenize`.
const WORDS: &str = "\
    the and for are but not you all any can had her was one our out day get has him his how man \
    new now old see two way who boy did its let put say she too use that with have this will your \
    from they know want been good much some time very when come here just like long make many more \
    only over such take than them well were also back call came city down each even fact find form \
    four give hand head help high home into keep kind land last left life line live look made mean \
    most move must name near need next open part play read real room said same seem show side small \
    tell then turn used work year about after again being below could every first found great group \
    house large later light might never often order other place point right sound state still study \
    their there these thing think those three under water where which while world would write young";

/// Rounds of calibration. One or two are enough unless the tokenizer splits words.
const MAX_ROUNDS: usize = 8;

/// Draws prompts that have a calibrated number of words.
pub struct Prompts {
    vocabulary: Vec<&'static str>,
    words: u64,
    /// The tokens in a prompt of one word. No two prompts share a longer start.
    pub shortest_tokens: u64,
}

impl Prompts {
    /// Finds how many words make a chat prompt of `input_tokens`, and checks that requests fit.
    pub fn calibrate(server: &Server, input_tokens: u64, output_tokens: u64) -> Result<Self> {
        let mut prompts =
            Self { vocabulary: WORDS.split(' ').collect(), words: 1, shortest_tokens: 0 };
        // Never sent for generation, so these draws cannot be hit later.
        let measure = |prompts: &Self| server.tokenize(&prompts.draw(&mut Rng::with_seed(0)), None);
        let shortest = measure(&prompts)?;
        if input_tokens + output_tokens > shortest.max_model_len {
            return Err(Error::refused(format!(
                "{input_tokens} input and {output_tokens} output tokens exceed the server's \
                 max_model_len of {}; lower --input-tokens or --output-tokens",
                shortest.max_model_len
            )));
        }
        let Some(wanted) = input_tokens.checked_sub(shortest.count).filter(|&room| room > 0) else {
            return Err(Error::invalid(format!(
                "--input-tokens must be over {}, the chat template with one word",
                shortest.count
            )));
        };
        prompts.shortest_tokens = shortest.count;
        prompts.words += wanted;
        for _ in 0..MAX_ROUNDS {
            let added = measure(&prompts)?.count.saturating_sub(shortest.count);
            if added == 0 {
                return Err(Error::refused("/tokenize gives long and short prompts one count"));
            }
            let words = 1 + ((prompts.words - 1) * wanted + added / 2) / added;
            if words == prompts.words || words == 1 {
                break;
            }
            // No tokenizer joins words, so a count that asks for more than this is wrong.
            prompts.words = words.min(2 * input_tokens);
        }
        Ok(prompts)
    }

    pub fn draw(&self, rng: &mut Rng) -> String {
        let words = (0..self.words).map(|_| self.vocabulary[rng.usize(..self.vocabulary.len())]);
        words.collect::<Vec<_>>().join(" ")
    }
}
