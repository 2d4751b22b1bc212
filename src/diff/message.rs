//! The author and the message of a diff: as a mail has them, as `git show` does, or as free text.

use itertools::Itertools;
use mailparse::MailHeaderMap;

use super::prose::starts_a_commit;

#[derive(Clone, Default)]
pub struct Message {
    /// `Name <address>`.
    pub author: Option<String>,
    /// As a mail gives it.
    pub date: Option<String>,
    /// A subject, and then a blank line and a body.
    pub text: String,
}

impl Message {
    /// Of several mails, it has the first one's author, and the texts of all.
    pub fn of(prose: &str) -> Self {
        let lines = prose.lines().collect_vec();
        let is_start = |line: &&str| {
            starts_a_commit(line)
                && (line.starts_with("commit ") || line.ends_with(" 00:00:00 2001"))
        };
        let parts =
            lines.split(is_start).filter(|part| part.iter().any(|line| !line.trim().is_empty()));
        let all = parts.map(Self::of_one).collect_vec();
        let text = all.iter().map(|one| &one.text).join("\n\n");
        Self { text, ..all.into_iter().next().unwrap_or_default() }
    }

    fn of_one(lines: &[&str]) -> Self {
        // Below `---` come the diffstat and what is not meant for the history.
        let text = lines.iter().take_while(|line| line.trim_end() != "---").join("\n") + "\n";
        let has_headers = ["From:", "Subject:", "Author:", "Description:", "Date:", "Merge:"]
            .iter()
            .any(|key| text.starts_with(key));
        let Some((headers, end)) =
            mailparse::parse_headers(text.as_bytes()).ok().filter(|_| has_headers)
        else {
            return Self { text: text.trim().to_owned(), ..Self::default() };
        };
        let first = |keys: &[&str]| keys.iter().find_map(|key| headers.get_first_value(key));
        let subject = first(&["Subject", "Description"]).unwrap_or_default();
        let subject = subject
            .strip_prefix("[PATCH")
            .and_then(|rest| rest.split_once(']'))
            .map_or(&*subject, |(_, rest)| rest);
        // `git show` has no subject among its headers, and indents the whole message.
        let margin = if subject.is_empty() { "    " } else { "" };
        let body = text
            .get(end..)
            .unwrap_or_default()
            .lines()
            .map(|line| line.strip_prefix(margin).unwrap_or(line))
            .join("\n");
        let text = format!("{subject}\n\n{body}").trim().to_owned();
        Self { author: first(&["From", "Author"]), date: first(&["Date"]), text }
    }

    /// Its first paragraph, on one line.
    pub fn subject(&self) -> Option<String> {
        let subject =
            self.text.lines().map(str::trim).take_while(|line| !line.is_empty()).join(" ");
        (!subject.is_empty()).then_some(subject)
    }

    /// The head of a mail that `git am` takes. A line that would start a diff is indented.
    pub fn as_mail(&self) -> String {
        let starts = [
            "---",
            "+++",
            "@@",
            "diff ",
            "Index: ",
            "From ",
            "***",
            "Only in ",
            "Binary files ",
            "Files ",
            "File ",
        ];
        let line = |line: &str| {
            format!(
                "{}{line}\n",
                if starts.iter().any(|start| line.starts_with(start)) { " " } else { "" }
            )
        };
        let body = String::from_iter(
            self.text.lines().skip_while(|line| !line.trim().is_empty()).skip(1).map(line),
        );
        let header = |key, value: &Option<String>| {
            value.as_ref().map_or(String::new(), |value| format!("{key}: {value}\n"))
        };
        let headers = [header("From", &self.author), header("Date", &self.date)].concat();
        let subject = self.subject().unwrap_or_default();
        format!(
            "From {:040} Mon Sep 17 00:00:00 2001\n{headers}Subject: [PATCH] {subject}\n\n{body}---\n",
            0
        )
    }
}
