//! Progress on standard error. Nothing is drawn unless that is a terminal.

use std::time::Duration;

use glac_types::{Progress, Stage};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::show::printable;

const WITH_TOTAL: &str = "{msg} [{wide_bar}] {bytes}/{total_bytes} {bytes_per_sec}";
const WITH_COUNT: &str = "{spinner} {msg} {bytes} {bytes_per_sec}";
const WITH_ITEMS: &str = "{msg} [{wide_bar}] {pos}/{len} {elapsed}";
const WITH_TIME: &str = "{spinner} {msg} {elapsed}";

/// A bar that clears itself when its last clone is dropped.
fn bar(template: &str) -> ProgressBar {
    let bar = ProgressBar::no_length().with_style(style(template));
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar.with_finish(ProgressFinish::AndClear)
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the templates are valid").progress_chars("=> ")
}

/// A bar for bytes on their way.
pub(crate) fn transfer(what: &str, total: Option<u64>) -> ProgressBar {
    let bar = bar(if total.is_some() { WITH_TOTAL } else { WITH_COUNT });
    total.inspect(|total| bar.set_length(*total));
    bar.with_message(printable(what))
}

/// A bar for things that are dealt with one by one.
pub(crate) fn count(what: &str, total: u64) -> ProgressBar {
    let bar = bar(WITH_ITEMS);
    bar.set_length(total);
    bar.with_message(printable(what))
}

/// A bar for the stages of a start or a pull.
#[derive(Debug)]
pub(crate) struct Stages {
    bar: ProgressBar,
    image: String,
    stage: Option<Stage>,
}

impl Stages {
    pub(crate) fn new(image: &str) -> Self {
        let image = printable(image);
        Self { bar: bar(WITH_TIME).with_message(format!("Preparing {image}")), image, stage: None }
    }

    pub(crate) fn show(&mut self, progress: Progress) {
        let verb = match progress.stage {
            Stage::Pulling => "Pulling",
            Stage::Unpacking => "Unpacking",
            Stage::Booting => "Booting",
            Stage::StartingService => "Starting the service of",
        };
        if self.stage.replace(progress.stage) != Some(progress.stage) {
            self.bar.reset();
        }
        self.bar.set_style(style(if progress.total_bytes > 0 { WITH_TOTAL } else { WITH_TIME }));
        self.bar.set_length(progress.total_bytes);
        self.bar.set_position(progress.done_bytes);
        self.bar.set_message(format!("{verb} {}", self.image));
    }
}
