//! A fast parser for step rows that are formatted exactly as the recorder writes them.
//!
//! Step logs have millions of rows, and a JSON parser spends most of its time on their keys. Any
//! other formatting is left to that parser, so this changes the speed and never the result.

use super::rows::{HexId, StepRow};

/// The row on `line`, if it has the recorder's keys in the recorder's order.
pub fn parse(line: &[u8]) -> Option<StepRow> {
    let rest = line.strip_prefix(br#"{"version":1,"kind":"step","session":""#)?;
    let (session, rest) = rest.split_at_checked(16)?;
    let mut rest = Unparsed(rest);
    // Fields are evaluated in the order written, which must be the order of the keys.
    let step = StepRow {
        session: HexId::from_hex(str::from_utf8(session).ok()?)?,
        dp_rank: rest.number(br#"","dp_rank":"#)?,
        step: Some(rest.number(br#","step":"#)?),
        t_unix_ns: Some(rest.number(br#","t_unix_ns":"#)?),
        step_us: rest.number(br#","step_us":"#)?,
        schedule_us: rest.number(br#","schedule_us":"#)?,
        execute_us: rest.number(br#","execute_us":"#)?,
        update_us: rest.number(br#","update_us":"#)?,
        connector_us: rest.number(br#","connector_us":"#)?,
        cache_size: rest.number(br#","cache_size":"#)?,
        capacity_blocks: rest.number(br#","capacity_blocks":"#)?,
        running: rest.number(br#","running":"#)?,
        prefill_tokens: {
            rest.number(br#","waiting":"#)?;
            rest.number(br#","scheduled_tokens":"#)?;
            rest.number(br#","prefill_tokens":"#)?
        },
        decode_tokens: rest.number(br#","decode_tokens":"#)?,
    };
    (rest.0 == b"}").then_some(step)
}

struct Unparsed<'a>(&'a [u8]);

impl Unparsed<'_> {
    /// Takes `key`, and then a number of up to 19 digits, which cannot overflow.
    fn number<const N: usize>(&mut self, key: &[u8; N]) -> Option<u64> {
        let text = self.0.strip_prefix(key)?;
        let (mut number, mut length) = (0_u64, 0);
        while let Some(digit @ b'0'..=b'9') = text.get(length) {
            number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            length += 1;
        }
        self.0 = &text[length..];
        (length == 1 || ((2..=19).contains(&length) && text[0] != b'0')).then_some(number)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LOG: &str = include_str!("../../../../../tests/fixtures/logs/v1/steps.jsonl");

    #[test]
    fn a_real_recorders_rows_take_this_path() {
        for line in LOG.lines() {
            assert_eq!(parse(line.as_bytes()), Some(serde_json::from_str(line).unwrap()));
        }
    }

    proptest! {
        #[test]
        fn whatever_it_reads_the_json_parser_reads_alike(
            at in 0..280_usize,
            removed in 0..3_usize,
            added in "[0-9]{0,21}|[-+.e\",}]",
        ) {
            let mut line = LOG.lines().next().unwrap().to_owned();
            line.replace_range(at.min(line.len())..(at + removed).min(line.len()), &added);
            if let Some(step) = parse(line.as_bytes()) {
                prop_assert_eq!(step, serde_json::from_str(&line).unwrap());
            }
        }
    }
}
