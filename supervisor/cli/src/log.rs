//! The service's log, which is its standard error.

use std::fmt;

use nix::sys::socket::{UnixAddr, getpeername};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

pub fn start(role: &'static str) {
    // Only Habitat's own crates log. A library such as the MCP server's would quote what callers send.
    let ours = Targets::new().with_targets([("habitat_", Level::INFO), ("anima", Level::INFO)]);
    let log =
        tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    if goes_to_the_journal() {
        log.event_format(JournalFormat(role)).finish().with(ours).init();
    } else {
        log.finish().with(ours).init();
    }
}

/// Whether stderr is the journal. A role has an empty environment, so it cannot use `JOURNAL_STREAM`.
fn goes_to_the_journal() -> bool {
    getpeername::<UnixAddr>(2)
        .is_ok_and(|peer| peer.path().is_some_and(|path| path.ends_with("journal/stdout")))
}

/// The journal adds the time, and takes the priority from the start of a line.
struct JournalFormat(&'static str);

impl<S, N> FormatEvent<S, N> for JournalFormat
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut line: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let priority = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            _ => 6,
        };
        write!(line, "<{priority}>{}: ", self.0)?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
