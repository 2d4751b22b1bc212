//! Sections as text.

use std::fmt;

use anstyle::Style;

use super::{Block, Section};
use common::console::printable;

/// Displays sections for a terminal, without their plots.
pub struct Terminal<'a>(pub &'a [Section]);

impl fmt::Display for Terminal<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bold = Style::new().bold();
        for (index, Section { title, blocks }) in self.0.iter().enumerate() {
            write!(out, "{}{bold}{title}{bold:#}", if index == 0 { "" } else { "\n\n" })?;
            for block in blocks {
                match block {
                    Block::Text(text) => write!(out, "\n\n  {}", printable(text))?,
                    Block::Table(table) => write!(out, "\n\n{table}")?,
                    Block::Card(card) => {
                        write!(out, "\n\n")?;
                        card.write_text(out)?;
                    }
                    Block::Terms(terms) => {
                        writeln!(out)?;
                        for (term, text) in terms {
                            write!(out, "\n  {bold}{term}{bold:#}: {}", printable(text))?;
                        }
                    }
                    Block::Plots(_) | Block::FoldedPlots(..) => {}
                }
            }
        }
        Ok(())
    }
}
