//! Times on the command line.

use std::time::UNIX_EPOCH;

use anyhow::Context;
use habitat_api::Time;

pub fn parse_time(text: &str) -> anyhow::Result<Time> {
    if let Ok(span) = humantime::parse_duration(text) {
        return Ok(Time(Time::now().0.saturating_sub(span.as_millis().try_into()?)));
    }
    let time = humantime::parse_rfc3339_weak(text)
        .or_else(|_| humantime::parse_rfc3339_weak(&format!("{text}T00:00:00")));
    let time = time
        .ok()
        .context("expected a span such as 2h, or a time in UTC such as 2030-01-31 or 2030-01-31T08:00:00")?;
    Ok(Time(0).after(time.duration_since(UNIX_EPOCH)?))
}
