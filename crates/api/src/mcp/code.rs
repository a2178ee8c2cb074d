//! The tool for the code interpreter.

use glac_types::{CodeError, CodeRequest, CodeResult, RichResult, Signal};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock};
use rmcp::schemars::{self, JsonSchema};
use rmcp::{tool, tool_router};
use serde::Deserialize;

use super::excerpt::{MOST_BYTES, MOST_IMAGE_BYTES, ends_of};
use super::{Outcome, Tools, checked, seconds};
use crate::abandon::KillOnDrop;

const MOST_IMAGES: usize = 4;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunCode {
    /// The id or name of a sandbox of the image `glac/code`.
    sandbox: String,
    code: String,
    /// A name for a separate set of variables.
    context: Option<String>,
    /// Interrupt it after this long, keeping its variables. Default: 50.
    timeout_seconds: Option<u32>,
}

#[tool_router(router = code_tools, vis = "pub")]
impl Tools {
    /// Run Python as a Jupyter cell, and get its output, its last expression's value and its plots.
    /// Variables last between calls. pandas, numpy and matplotlib are there, and `%pip install`
    /// adds more.
    #[tool]
    async fn sandbox_run_code(
        &self,
        Parameters(given): Parameters<RunCode>,
    ) -> Outcome<CallToolResult> {
        let RunCode { sandbox, code, context, timeout_seconds } = given;
        let timeout_ms = Some(seconds("timeout_seconds", timeout_seconds)?.as_millis() as u64);
        let request = checked(CodeRequest { code, context, timeout_ms, ..Default::default() })?;
        let run = self.control.run_code(&self.caller, &sandbox, request, None).await?;
        // Nobody could have the answer to a call that is given up, and a model will send it again.
        let mut abandoned = KillOnDrop::new(run.command(), Signal::TERM);
        let result = run.result().await?;
        abandoned.disarm();

        let images = Vec::from_iter(result.results.iter().filter_map(RichResult::image));
        let fitting = images.iter().filter(|(_, data)| data.len() <= MOST_IMAGE_BYTES);
        let shown = Vec::from_iter(fitting.take(MOST_IMAGES));
        let mut content = vec![ContentBlock::text(describe(&result, images.len() - shown.len()))];
        content.extend(shown.iter().map(|(kind, data)| ContentBlock::image(data, *kind)));
        Ok(match result.end.error {
            Some(_) => CallToolResult::error(content),
            None => CallToolResult::success(content),
        })
    }
}

fn describe(CodeResult { stdout, stderr, results, end }: &CodeResult, images_cut: usize) -> String {
    let texts = Vec::from_iter(results.iter().filter_map(|shown| shown.form("text/plain")));
    let error = end.error.as_ref().map(CodeError::to_string);
    let parts = [stdout, stderr].into_iter().chain(&texts).chain(&error);
    let parts = Vec::from_iter(parts.map(|part| part.trim_end()).filter(|part| !part.is_empty()));
    let mut text = ends_of(&parts.join("\n"), MOST_BYTES);
    for (applies, note) in [
        (parts.is_empty(), "It printed nothing, and has no value"),
        (end.truncated, "The output was cut at 12 MiB"),
        (images_cut > 0, &format!("{images_cut} images were cut, as too large or too many")),
        (end.timed_out, "It was interrupted, since its time ran out"),
        (end.restarted, "The kernel has been restarted, and earlier variables are gone"),
    ] {
        if applies {
            text += &format!("\n[{note}]");
        }
    }
    text.trim_start_matches('\n').into()
}
