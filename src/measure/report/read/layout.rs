//! The fast path for step logs, which run to millions of rows.
//!
//! A recorder writes every row with the same keys in the same order, so two of its rows differ
//! only in their numbers. Once serde has accepted one row, the text between its numbers becomes a
//! template, and later rows are read by comparing that text and parsing the digits. A line that
//! differs in any other way goes to serde, so this path changes the speed and never the result.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use super::rows::Row;

/// One for each engine that shares a file, with room to spare.
const MAX_LAYOUTS: usize = 64;

/// The templates learned from one file.
#[derive(Default)]
pub struct Layouts(Vec<Layout>);

impl Layouts {
    /// The row on this line, if it has a known layout.
    pub fn read(&mut self, line: &[u8]) -> Option<&Row> {
        let found = self.0.iter_mut().rposition(|layout| layout.fill(line).is_some())?;
        Some(&self.0[found].row)
    }

    /// Remembers the layout of `line`, which serde has read as `row`.
    pub fn learn(&mut self, line: &[u8], row: Row) {
        if matches!(row, Row::Step(_) | Row::Worker(_)) {
            if self.0.len() == MAX_LAYOUTS {
                self.0.remove(0);
            }
            self.0.extend(Layout::new(line, row));
        }
    }
}

/// Stores a number in its field of a row.
type Setter = fn(&mut Row, u64);

struct Layout {
    /// The text before each number, and where that number goes.
    numbers: Vec<(Box<[u8]>, Setter)>,
    /// The text after the last number.
    tail: Box<[u8]>,
    /// The row last read. Its fields that are not numbers hold for every line that matches.
    row: Row,
}

impl Layout {
    fn new(line: &[u8], row: Row) -> Option<Self> {
        let fields: BTreeMap<&str, &RawValue> = serde_json::from_slice(line).ok()?;
        let mut places: Vec<(usize, usize, Setter)> = fields
            .into_iter()
            // Another version is another format, so it is part of the template.
            .filter(|(key, value)| {
                *key != "version" && value.get().bytes().all(|byte| byte.is_ascii_digit())
            })
            .map(|(key, value)| {
                // A raw value borrows from the line, so its address gives its place there.
                let start = value.get().as_ptr().addr() - line.as_ptr().addr();
                (start, start + value.get().len(), setter(key))
            })
            .collect();
        places.sort_unstable_by_key(|&(start, ..)| start);
        let mut numbers = Vec::new();
        let mut position = 0;
        for (start, end, setter) in places {
            numbers.push((line[position..start].into(), setter));
            position = end;
        }
        Some(Self { numbers, tail: line[position..].into(), row })
    }

    /// A failed match leaves some fields changed. The next match sets them all again.
    fn fill(&mut self, mut line: &[u8]) -> Option<()> {
        for (text, set) in &self.numbers {
            let (number, rest) = leading_number(line.strip_prefix(&**text)?)?;
            set(&mut self.row, number);
            line = rest;
        }
        (line == &*self.tail).then_some(())
    }
}

/// Splits off a JSON integer of up to 19 digits, which cannot overflow.
fn leading_number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (mut number, mut digits) = (0_u64, 0);
    while let Some(digit @ b'0'..=b'9') = text.get(digits) {
        number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
        digits += 1;
    }
    let is_json = digits == 1 || (2..=19).contains(&digits) && text[0] != b'0';
    is_json.then(|| (number, &text[digits..]))
}

fn setter(key: &str) -> Setter {
    macro_rules! by_name {
        ($($field:ident in $($kind:ident)|+),+) => {
            match key {
                $(stringify!($field) => |row, number| match row {
                    $(Row::$kind(row) => row.$field = number.into(),)+
                    _ => {}
                },)+
                _ => |_, _| {},
            }
        };
    }
    by_name!(
        dp_rank in Step | Worker, execute_us in Step | Worker,
        step_us in Step, schedule_us in Step, update_us in Step, connector_us in Step,
        cache_size in Step, capacity_blocks in Step, running in Step,
        prefill_tokens in Step, decode_tokens in Step,
        rank in Worker, sample_us in Worker, device_us in Worker
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const STEP: &str = r#"{"version":#,"kind":"step","session":"00000000000000a#","dp_rank":#,"step":#,"step_us":#,"schedule_us":#,"execute_us":#,"update_us":#,"connector_us":#,"cache_size":#,"capacity_blocks":#,"running":#,"prefill_tokens":#,"decode_tokens":#}"#;
    const WORKER: &str = r#"{"version":#,"kind":"worker","session":"00000000000000a#","dp_rank":#,"rank":#,"execute_us":#,"sample_us":#,"device_us":#}"#;

    fn line(template: &str, values: &[String]) -> Vec<u8> {
        let values = values.iter().map(String::as_str).chain(std::iter::repeat("1"));
        let mut parts = template.split('#');
        let start = parts.next().unwrap().to_owned();
        parts.zip(values).fold(start, |line, (part, value)| line + value + part).into_bytes()
    }

    fn taught(template: &str) -> Layouts {
        let (mut layouts, line) = (Layouts::default(), line(template, &[]));
        layouts.learn(&line, Row::parse(&line).unwrap());
        layouts
    }

    fn same(fast: &Row, slow: &Row) -> bool {
        match (fast, slow) {
            (Row::Step(fast), Row::Step(slow)) => fast == slow,
            (Row::Worker(fast), Row::Worker(slow)) => fast == slow,
            _ => false,
        }
    }

    proptest! {
        #[test]
        fn every_number_reaches_the_field_that_serde_gives_it(
            template in prop::sample::select(&[STEP, WORKER][..]),
            numbers in prop::collection::vec("0|[1-9][0-9]{0,18}", 12),
        ) {
            let line = line(template, &[vec!["1".to_owned(); 2], numbers].concat());
            prop_assert!(same(taught(template).read(&line).unwrap(), &Row::parse(&line).unwrap()));
        }

        #[test]
        fn an_odd_value_is_left_to_serde_or_read_as_serde_reads_it(
            template in prop::sample::select(&[STEP, WORKER][..]),
            place in 0..14_usize,
            odd in r#"null|-?[0-9]{0,22}(\.5|e3| |\})?|"7""#,
        ) {
            let line = line(template, &[vec!["1".to_owned(); place], vec![odd]].concat());
            if let Some(fast) = taught(template).read(&line) {
                prop_assert!(Row::parse(&line).is_ok_and(|slow| same(fast, &slow)));
            }
        }
    }
}
