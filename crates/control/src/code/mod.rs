//! Running code. Each call is a command, `glac-code`, whose protocol is described in that image's
//! recipe. So it is woken for, retried, resumed and copied into forks as any command is.

mod answer;

use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use glac_types::{
    CodeContext, CodeContextList, CodeLine, CodeRequest, CodeResult, CommandLine, CommandRequest,
    DEFAULT_CONTEXT, Error, OutputLine, PageQuery, validate_name,
};
use serde_json::{Value, json};

use self::answer::{Reader, Said, garbled};
use crate::{Caller, Command, Control, page};

const PROGRAM: &str = "/opt/glac/glac-code";
const VERSION: u32 = 1;

/// Code that has been started. It carries on if this is dropped.
pub struct CodeRun {
    command: Arc<Command>,
    output: BoxStream<'static, OutputLine>,
    reader: Reader,
}

/// What a run expects of its context.
#[derive(Debug, Default)]
pub struct CodeTerms {
    /// Its working folder, if this is its first run.
    pub first_cwd: Option<String>,
    /// It is not made for this.
    pub must_exist: bool,
    /// Its first line comes as soon as it has been accepted, and is empty output.
    pub greets: bool,
}

impl Control {
    pub async fn run_code(
        &self,
        caller: &Caller,
        sandbox: &str,
        request: CodeRequest,
        idempotency_key: Option<&str>,
    ) -> Result<CodeRun, Error> {
        self.run_code_on(caller, sandbox, request, CodeTerms::default(), idempotency_key).await
    }

    pub async fn run_code_on(
        &self,
        caller: &Caller,
        sandbox: &str,
        CodeRequest { code, context, timeout_ms, cwd, env }: CodeRequest,
        CodeTerms { first_cwd, must_exist, greets }: CodeTerms,
        idempotency_key: Option<&str>,
    ) -> Result<CodeRun, Error> {
        let request = json!({
            "op": "run", "context": context.as_deref().unwrap_or(DEFAULT_CONTEXT),
            "code": code, "timeout_ms": timeout_ms, "chdir": cwd.is_some(),
            "chdir_first": first_cwd.is_some(), "must_exist": must_exist, "greets": greets,
        });
        let command = CommandRequest { cwd: cwd.or(first_cwd), env, ..command_for(request) };
        self.interpret(caller, sandbox, command, idempotency_key).await
    }

    pub async fn list_contexts(
        &self,
        caller: &Caller,
        sandbox: &str,
        page: PageQuery,
    ) -> Result<CodeContextList, Error> {
        let Said::Contexts(mut contexts) = self.ask(caller, sandbox, "list", None).await? else {
            return Err(garbled());
        };
        contexts.retain(|context| Some(&context.name) > page.cursor.as_ref());
        let next_cursor = page::cut(&mut contexts, page.size(), |last| last.name.clone());
        Ok(CodeContextList { contexts, next_cursor })
    }

    pub async fn interrupt_context(
        &self,
        caller: &Caller,
        sandbox: &str,
        name: &str,
    ) -> Result<CodeContext, Error> {
        match self.ask(caller, sandbox, "interrupt", Some(name)).await? {
            Said::Context(context) => Ok(context),
            _ => Err(garbled()),
        }
    }

    pub async fn delete_context(
        &self,
        caller: &Caller,
        sandbox: &str,
        name: &str,
    ) -> Result<(), Error> {
        match self.ask(caller, sandbox, "delete", Some(name)).await? {
            Said::Deleted(deleted) if deleted == name => Ok(()),
            _ => Err(garbled()),
        }
    }

    async fn ask(
        &self,
        caller: &Caller,
        sandbox: &str,
        op: &str,
        context: Option<&str>,
    ) -> Result<Said, Error> {
        context.iter().try_for_each(|name| validate_name("name", name))?;
        let command = command_for(json!({"op": op, "context": context}));
        self.interpret(caller, sandbox, command, None).await?.hear().await
    }

    async fn interpret(
        &self,
        caller: &Caller,
        sandbox: &str,
        command: CommandRequest,
        idempotency_key: Option<&str>,
    ) -> Result<CodeRun, Error> {
        let command = self.start_command(caller, sandbox, command, idempotency_key).await?;
        Ok(CodeRun {
            command: command.shared(),
            output: command.into_output().boxed(),
            reader: Reader::default(),
        })
    }
}

fn command_for(mut request: Value) -> CommandRequest {
    request["version"] = VERSION.into();
    CommandRequest {
        command: Some(CommandLine::Argv(vec![PROGRAM.into()])),
        stdin: Some(format!("{request}\n")),
        ..CommandRequest::default()
    }
}

impl CodeRun {
    /// Ending this interrupts the code, or takes it out of its queue.
    pub fn command(&self) -> Arc<Command> {
        self.command.clone()
    }

    /// Waits for its end.
    pub async fn result(mut self) -> Result<CodeResult, Error> {
        let mut result = CodeResult::default();
        loop {
            match self.line().await {
                CodeLine::Stdout(text) => result.stdout += &text,
                CodeLine::Stderr(text) => result.stderr += &text,
                CodeLine::Result(shown) => result.results.push(shown),
                CodeLine::End(end) => return Ok(CodeResult { end, ..result }),
                CodeLine::Error(error) => return Err(error),
            }
        }
    }

    /// Waits for the first of its lines, so that a refusal is not one of them.
    pub async fn lines(mut self) -> Result<impl Stream<Item = CodeLine>, Error> {
        let first = match self.line().await {
            CodeLine::Error(error) => return Err(error),
            line => line,
        };
        Ok(stream::unfold(Some((self, Some(first))), async |state| {
            let (mut run, first) = state?;
            let line = match first {
                Some(line) => line,
                None => run.line().await,
            };
            let is_last = matches!(line, CodeLine::End(_) | CodeLine::Error(_));
            Some((line, (!is_last).then_some((run, None))))
        }))
    }

    async fn line(&mut self) -> CodeLine {
        match self.hear().await {
            Ok(Said::Stdout(text)) => CodeLine::Stdout(text),
            Ok(Said::Stderr(text)) => CodeLine::Stderr(text),
            Ok(Said::Result(shown)) => CodeLine::Result(shown),
            Ok(Said::End(end)) => CodeLine::End(end),
            Ok(_) => CodeLine::Error(garbled()),
            Err(error) => CodeLine::Error(error),
        }
    }

    async fn hear(&mut self) -> Result<Said, Error> {
        loop {
            if let Some(said) = self.reader.next() {
                return said;
            }
            self.reader.feed(self.output.next().await.ok_or_else(garbled)?)?;
        }
    }
}

impl std::fmt::Debug for CodeRun {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CodeRun").finish_non_exhaustive()
    }
}
