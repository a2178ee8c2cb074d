//! `glac sandboxes code` and `contexts`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use glac_client::Client;
use glac_types::{CodeEnd, CodeLine, CodeRequest, DEFAULT_CONTEXT, RichResult};

use crate::flags::CommonFlags;
use crate::show::{self, Format};
use crate::signals::{Interrupted, Signals};

#[derive(Debug, clap::Args)]
pub struct Code {
    /// The sandbox's id or name
    sandbox: String,
    /// Python [default: standard input]
    code: Option<String>,
    /// The set of variables to run it in [default: default]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The context's working folder, from now on
    #[arg(short = 'w', long, value_name = "FOLDER")]
    cwd: Option<String>,
    /// Interrupt the code after this long
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,
    /// Save the images that it shows in this folder, as 1.png and so on
    #[arg(long, value_name = "FOLDER", conflicts_with = "json")]
    images: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    common: CommonFlags,
}

impl Code {
    pub(crate) async fn run(self, client: &Client) -> Result<u8> {
        let mut draft = self.common.draft()?;
        draft.set("code", self.code.as_ref());
        if !draft.has("code") {
            let code = io::read_to_string(io::stdin()).context("cannot read standard input")?;
            draft.set("code", Some(code.trim_start_matches('\u{feff}')));
        }
        draft.set("context", self.context.as_ref());
        draft.set("cwd", self.cwd.as_ref());
        draft.set("timeout_ms", self.timeout_ms);
        let request: CodeRequest = draft.finish()?;
        self.images.iter().try_for_each(fs_err::create_dir_all)?;

        let mut signals = Signals::catch()?;
        let interrupting = async {
            signals.next().await;
            let context = request.context.as_deref().unwrap_or(DEFAULT_CONTEXT);
            tokio::select! {
                Err(error) = client.interrupt_context(&self.sandbox, context) => error.into(),
                second = signals.next() => anyhow::anyhow!(Interrupted(second)),
            }
        };
        tokio::select! {
            end = self.follow(client, &request) => Ok(end?.error.is_some().into()),
            error = interrupting => Err(error),
        }
    }

    async fn follow(&self, client: &Client, request: &CodeRequest) -> Result<CodeEnd> {
        if self.format.json {
            let result = client.run_code(&self.sandbox, request).await?;
            return show::json(&result).map(|()| result.end);
        }
        let (mut lines, mut images) = (client.stream_code(&self.sandbox, request)?, 0);
        loop {
            match lines.next().await? {
                CodeLine::Stdout(text) => {
                    io::stdout().write_all(text.as_bytes())?;
                    io::stdout().flush()?;
                }
                CodeLine::Stderr(text) => io::stderr().write_all(text.as_bytes())?,
                CodeLine::Result(shown) => show::line(self.keep(&shown, &mut images)?)?,
                CodeLine::End(end) => return report(&end).map(|()| end),
                CodeLine::Error(error) => return Err(error.into()),
            }
        }
    }

    /// Gives what to print for it.
    fn keep(&self, shown: &RichResult, images: &mut u32) -> Result<String> {
        let Some((folder, (kind, data))) = self.images.as_ref().zip(shown.image()) else {
            return Ok(shown.form("text/plain").unwrap_or_default());
        };
        *images += 1;
        let path = folder.join(format!("{images}.{}", kind.trim_start_matches("image/")));
        fs_err::write(&path, BASE64_STANDARD.decode(data).context("an image is not in base64")?)?;
        Ok(path.display().to_string())
    }
}

fn report(end: &CodeEnd) -> Result<()> {
    end.error.iter().try_for_each(|error| writeln!(io::stderr(), "{error}"))?;
    let notes = [
        (end.timed_out, "the code was interrupted, since its time ran out"),
        (end.restarted, "the kernel has been restarted, and earlier variables are gone"),
        (end.truncated, "the output was cut at 12 MiB"),
    ];
    notes.iter().filter(|(applies, _)| *applies).for_each(|(_, note)| show::note(note));
    Ok(())
}

#[derive(Debug, clap::Args)]
pub struct Contexts {
    /// The sandbox's id or name
    sandbox: String,
    /// Interrupt the code that is running in this one
    #[arg(long, value_name = "NAME")]
    interrupt: Option<String>,
    /// Delete this one, with its variables
    #[arg(long, value_name = "NAME", conflicts_with = "interrupt")]
    delete: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Contexts {
    pub(crate) async fn run(self, client: &Client) -> Result<()> {
        if let Some(name) = &self.interrupt {
            let context = client.interrupt_context(&self.sandbox, name).await?;
            return self.format.print(&context, |context| show::printable(&context.name));
        }
        if let Some(name) = &self.delete {
            return Ok(client.delete_context(&self.sandbox, name).await?);
        }
        let contexts = client.contexts(&self.sandbox).await?;
        self.format.list("contexts", &contexts, ["NAME", "STATE", "RUNS"], |it| {
            let state = if it.busy { "busy" } else { "idle" };
            [it.name.clone(), state.into(), it.execution_count.to_string()]
        })
    }
}
