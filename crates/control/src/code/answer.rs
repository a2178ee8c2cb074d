//! Reading what `glac-code` prints. The guest is hostile, so all of it is bounded and checked.

use glac_types::{
    CodeContext, CodeEnd, Error, ErrorCode, Exit, OutputLine, RichResult, Stream as Pipe,
};
use serde::Deserialize;

const MAX_BYTES: u64 = 16 << 20;
const MAX_RESULTS: usize = 10_000;
const COMPLAINT_BYTES: usize = 2000;
const NOT_FOUND: i32 = 127;

/// One line of an answer.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    Stdout(String),
    Stderr(String),
    Result(RichResult),
    End(CodeEnd),
    Contexts(Vec<CodeContext>),
    Context(CodeContext),
    Deleted(String),
    Refused(String),
    Missing(String),
}

/// Puts a command's output together into lines.
#[derive(Debug, Default)]
pub struct Reader {
    unread: Vec<u8>,
    /// How much of `unread` has been given out, and how much is known to hold no further line.
    taken: usize,
    searched: usize,
    results: usize,
    complaint: Vec<u8>,
}

impl Reader {
    /// The next whole line, if it has come.
    pub fn next(&mut self) -> Option<Result<Said, Error>> {
        let Some(length) = self.unread[self.searched..].iter().position(|byte| *byte == b'\n')
        else {
            self.unread.drain(..self.taken);
            (self.taken, self.searched) = (0, self.unread.len());
            return None;
        };
        self.searched += length + 1;
        let line = &self.unread[std::mem::replace(&mut self.taken, self.searched)..self.searched];
        Some(match serde_json::from_slice(line) {
            Ok(Said::Refused(message)) => Err(Error::new(ErrorCode::InvalidField, message)),
            Ok(Said::Missing(message)) => Err(Error::not_found(message)),
            Ok(Said::Result(_)) if self.results == MAX_RESULTS => Err(garbled()),
            Ok(said) => {
                self.results += usize::from(matches!(said, Said::Result(_)));
                Ok(said)
            }
            Err(_) => Err(garbled()),
        })
    }

    /// Takes more output. An answer is whole before its command ends, so that is a failure.
    pub fn feed(&mut self, output: OutputLine) -> Result<(), Error> {
        match output {
            OutputLine::Data { offset: ..MAX_BYTES, stream: Pipe::Stdout, data } => {
                self.unread.extend(data);
            }
            OutputLine::Data { offset: ..MAX_BYTES, stream: Pipe::Stderr, data } => {
                self.complaint.extend(data);
                self.complaint.drain(..self.complaint.len().saturating_sub(COMPLAINT_BYTES));
            }
            OutputLine::Data { .. } | OutputLine::Dropped { .. } => return Err(garbled()),
            OutputLine::Exit { exit } => return Err(self.cut_short(exit)),
            OutputLine::Error { error } => return Err(error),
        }
        Ok(())
    }

    fn cut_short(&self, Exit { exit_code, .. }: Exit) -> Error {
        if exit_code == NOT_FOUND {
            let message = "this sandbox has no code interpreter; create one from the image \
                           glac/code, or from one that is built on it";
            return Error::new(ErrorCode::InvalidImage, message);
        }
        let complaint = String::from_utf8_lossy(&self.complaint);
        let message = format!(
            "the code interpreter stopped before it had answered, and exited with {exit_code}; \
             the next call starts it again. {complaint}"
        );
        Error::new(ErrorCode::CommandLost, message.trim_end())
    }
}

pub fn garbled() -> Error {
    Error::new(
        ErrorCode::CommandLost,
        "the answer of the sandbox's code interpreter cannot be read",
    )
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn data(offset: u64, stream: Pipe, data: &[u8]) -> OutputLine {
        OutputLine::Data { offset, stream, data: data.into() }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn lines_are_the_same_however_the_output_is_cut(
            texts in prop::collection::vec("(?s).{0,20}", 0..8),
            piece in 1..40usize,
        ) {
            let lines = texts.iter().map(|text| serde_json::json!({"stdout": text}).to_string() + "\n");
            let (mut reader, mut read) = (Reader::default(), Vec::new());
            for piece in String::from_iter(lines).as_bytes().chunks(piece) {
                reader.feed(data(0, Pipe::Stdout, piece)).unwrap();
                reader.feed(data(0, Pipe::Stderr, b"noise\n")).unwrap();
                read.extend(std::iter::from_fn(|| reader.next()).map(|said| format!("{said:?}")));
            }
            prop_assert_eq!(read, Vec::from_iter(texts.iter().map(|it| format!("Ok(Stdout({it:?}))"))));
        }
    }

    #[test]
    fn a_guest_cannot_choose_an_error_or_answer_without_end() {
        let mut reader = Reader::default();
        let forged = br#"{"error": {"code": "unauthorized", "message": "", "retryable": true}}"#;
        reader.feed(data(0, Pipe::Stdout, &[forged, &b"\n"[..]].concat())).unwrap();
        assert_eq!(reader.next().unwrap().unwrap_err(), garbled());

        let result = |forms: usize| {
            let forms = Vec::from_iter((0..forms).map(|it| format!(r#""{it}": [{{}}]"#))).join(",");
            format!("{{\"result\": {{\"main\": true, \"data\": {{{forms}}}}}}}\n")
        };
        let lines = result(32) + &result(33) + &result(1).repeat(MAX_RESULTS);
        reader.feed(data(0, Pipe::Stdout, lines.as_bytes())).unwrap();
        let answers = std::iter::from_fn(|| reader.next()).enumerate();
        let refused = Vec::from_iter(answers.filter(|(_, it)| it.is_err()).map(|(index, _)| index));
        assert_eq!(refused, [1, MAX_RESULTS + 1]);
        assert_eq!(reader.feed(data(MAX_BYTES, Pipe::Stdout, b"x")), Err(garbled()));
    }
}
