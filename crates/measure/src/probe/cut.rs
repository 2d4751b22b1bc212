//! Cutting a text to an exact number of tokens, when all one can do is ask for a count.

use serde::{Deserialize, Serialize};

use common::{Result, invalid, refused};

/// A pad is appended to reach the exact length. It is one token in common tokenizers.
const PAD: &str = " x";

const MAX_PADS: u64 = 31;

/// The first guess at the text's density. Later guesses use what was measured.
const BYTES_PER_TOKEN: usize = 4;

/// Asks how many tokens a prompt has.
type CountTokens<'a> = dyn FnMut(&str) -> Result<u64> + 'a;

/// How to rebuild a prompt from the corpus. It holds none of the text.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cut {
    /// How many bytes of the shuffled corpus it starts with.
    pub bytes: usize,
    /// How many ` x` follow them.
    pub pads: u64,
}

/// A cut with no pads, and its count of tokens.
#[derive(Clone, Copy)]
struct CountedCut {
    bytes: usize,
    tokens: u64,
}

impl Cut {
    /// The prompt, or `None` if this cut was not made from `text`.
    pub fn apply(self, text: &str) -> Option<String> {
        let start = text.get(..self.bytes)?;
        (self.pads <= MAX_PADS).then(|| [start, &PAD.repeat(self.pads as usize)].concat())
    }

    /// Finds a cut of `text` that `count` puts at exactly `target` tokens.
    pub fn find(text: &str, target: u64, count: &mut CountTokens) -> Result<Self> {
        let mut point = approach(text, target, count)?;
        // A pad can merge with what precedes it, such as a space. Then a shorter cut is tried.
        while point.bytes > 0 && target.saturating_sub(point.tokens) <= MAX_PADS {
            if let Some(cut) = padded(text, point, target, count)? {
                return Ok(cut);
            }
            let bytes = text.floor_char_boundary(point.bytes - 1);
            point = CountedCut { bytes, tokens: count(&text[..bytes])? };
        }
        Err(refused!(
            "no cut of the corpus with up to {MAX_PADS} pads has exactly {target} tokens; try another --seed"
        ))
    }
}

/// The cut `at` with as many pads as make `target` tokens, if any number does.
fn padded(text: &str, at: CountedCut, target: u64, count: &mut CountTokens) -> Result<Option<Cut>> {
    let cut = |pads| Cut { bytes: at.bytes, pads };
    let mut count = |pads| count(&cut(pads).apply(text).expect("the cut is of this text"));
    let Some(missing @ 1..) = target.checked_sub(at.tokens) else {
        return Ok((at.tokens == target).then(|| cut(0)));
    };
    let counted = count(missing)?;
    // In a tokenizer with a small vocabulary, a pad is several tokens.
    let per_pad = counted.saturating_sub(at.tokens) / missing;
    let pads = missing / per_pad.max(1);
    let is_exact = counted == target || (per_pad > 1 && count(pads)? == target);
    Ok(is_exact.then(|| cut(pads)))
}

/// Finds a cut just short of `target` with few counts, as counting 500,000 tokens takes a second.
fn approach(text: &str, target: u64, count: &mut CountTokens) -> Result<CountedCut> {
    let mut below = CountedCut { bytes: 0, tokens: count("")? };
    if below.tokens >= target {
        return Err(invalid!(
            "a prompt of {target} tokens has no room for text: the chat template alone has {}",
            below.tokens
        ));
    }
    let mut above: Option<CountedCut> = None;
    // Pads are not real text, so they are kept under a hundredth of the prompt where possible.
    let near_enough = MAX_PADS.min(target / 100);
    for round in 0.. {
        let missing = (target - below.tokens) as f64;
        let step = match above {
            None if round == 0 => missing * BYTES_PER_TOKEN as f64,
            // Overshoot, and more each time, to find an upper bound in text of any density.
            None => {
                missing * below.bytes as f64 / below.tokens.max(1) as f64 * 2f64.powi(round - 1)
            }
            // Interpolation is slow where the density changes, so every third round bisects.
            Some(above) if round % 3 == 0 => (above.bytes - below.bytes) as f64 / 2.0,
            Some(above) => {
                missing * (above.bytes - below.bytes) as f64 / (above.tokens - below.tokens) as f64
            }
        };
        // vLLM 0.35 refuses to count over twice max_model_len, and any byte may be a token.
        let step = if above.is_none() { step.min(missing + target as f64) } else { step };
        let next_char = text[below.bytes..].chars().next().map_or(0, char::len_utf8);
        let step = (step as usize).max(next_char);
        let bytes = text.floor_char_boundary(below.bytes.saturating_add(step));
        if above.is_some_and(|above| bytes >= above.bytes) {
            break;
        }
        let point = CountedCut { bytes, tokens: count(&text[..bytes])? };
        if point.tokens > target {
            above = Some(point);
        } else if bytes == text.len() && point.tokens < target {
            return Err(invalid!(
                "the corpus is too short: all of it makes {} tokens, and a prompt needs {target}; \
                 add text, since filler is never repeated",
                point.tokens
            ));
        } else {
            below = point;
            if target - below.tokens <= near_enough {
                break;
            }
        }
    }
    Ok(below)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// A tokenizer with a template, words of several tokens, characters of several tokens, and a
    /// trailing space that a following word swallows.
    fn tokens(text: &str) -> u64 {
        let word = |word: &str| {
            let wide = word.chars().filter(|character| !character.is_ascii()).count();
            (word.len().div_ceil(5) + 2 * wide) as u64
        };
        9 + text.split_whitespace().map(word).sum::<u64>() + u64::from(text.ends_with(' '))
    }

    proptest! {
        #[test]
        fn the_count_is_exact_or_the_corpus_is_too_short(
            text in "[a-z]{1,9}( {1,3}[a-zé語🙂]{1,14}){0,300}",
            target in 10..1500_u64,
        ) {
            match Cut::find(&text, target, &mut |prompt| Ok(tokens(prompt))) {
                Ok(cut) => prop_assert_eq!(tokens(&cut.apply(&text).unwrap()), target),
                Err(error) => {
                    prop_assert!(tokens(&text) < target && error.to_string().contains("too short"));
                }
            }
        }
    }

    #[test]
    fn the_longest_prompt_takes_few_counts_even_where_the_density_jumps() {
        let text = "語語 ".repeat(20_000) + &"plain words again ".repeat(200_000);
        let mut counts = 0;
        let cut = Cut::find(&text, 500_000, &mut |prompt| {
            counts += 1;
            Ok(tokens(prompt))
        });
        assert_eq!(tokens(&cut.unwrap().apply(&text).unwrap()), 500_000);
        assert!(counts <= 12, "{counts} counts");
    }

    #[test]
    fn no_count_is_over_twice_the_target_even_where_every_byte_is_a_token() {
        let dense = |prompt: &str| tokens(prompt) + prompt.matches('7').count() as u64 * 4 / 5;
        for sparse_words in [0, 100, 900] {
            let text = "plain ".repeat(sparse_words) + &"7".repeat(20_000);
            let cut = Cut::find(&text, 1000, &mut |prompt| {
                assert!(dense(prompt) <= 2000, "asked to count {}", dense(prompt));
                Ok(dense(prompt))
            });
            assert_eq!(dense(&cut.unwrap().apply(&text).unwrap()), 1000);
        }
    }

    #[test]
    fn a_pad_may_be_two_tokens() {
        let costly = |prompt: &str| tokens(prompt) + prompt.matches(PAD).count() as u64;
        let text = "word 語 longer words ".repeat(2000);
        for target in 2000..2020 {
            let cut = Cut::find(&text, target, &mut |prompt| Ok(costly(prompt))).unwrap();
            assert_eq!(costly(&cut.apply(&text).unwrap()), target);
        }
    }

    #[test]
    fn a_count_that_cannot_be_reached_is_an_error_and_not_an_approximation() {
        let mut even = |prompt: &str| Ok(2 * tokens(prompt));
        let error = Cut::find(&"word ".repeat(500), 301, &mut even).unwrap_err();
        assert!(error.to_string().contains("exactly 301 tokens"), "{error}");
    }
}
