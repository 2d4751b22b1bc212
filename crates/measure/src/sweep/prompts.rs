//! Random prompts of a known length.

use fastrand::Rng;
use itertools::Itertools;

use crate::server::{Server, Tokenized};
use common::{Error, Result, invalid, refused};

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
    /// The tokens in a prompt of one word. Two random prompts share no longer prefix than that.
    pub shortest_tokens: u64,
}

impl Prompts {
    /// Finds how many words make a chat prompt of `input_tokens`, and checks that requests fit.
    pub fn calibrate(server: &Server, input_tokens: u64, output_tokens: u64) -> Result<Self> {
        let vocabulary = WORDS.split(' ').collect();
        let mut prompts = Self { vocabulary, words: 1, shortest_tokens: 0 };
        // These prompts are only counted, never computed, so no later request can hit them.
        let measure = |prompts: &Self| server.tokenize(&prompts.draw(&mut Rng::with_seed(0)));
        let Tokenized { count: shortest, max_model_len } = measure(&prompts)?;
        if input_tokens + output_tokens > max_model_len {
            return Err(refused!(
                "{input_tokens} input and {output_tokens} output tokens exceed the server's \
                 max_model_len of {max_model_len}; lower --input-tokens or --output-tokens"
            ));
        }
        let wanted @ 1.. = input_tokens.saturating_sub(shortest) else {
            return Err(invalid!(
                "--input-tokens must be over {shortest}, the chat template with one word"
            ));
        };
        prompts.shortest_tokens = shortest;
        prompts.words += wanted;
        for _ in 0..MAX_ROUNDS {
            let added = measure(&prompts)?.count.saturating_sub(shortest);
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
        (0..self.words).map(|_| self.vocabulary[rng.usize(..self.vocabulary.len())]).join(" ")
    }
}
