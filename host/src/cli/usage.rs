//! `runs usage`.

use anyhow::Context;
use jiff::{Span, ZonedDateTime, civil::Date};
use serde_json::json;

use super::ui;
use crate::dsh::Tokens;
use crate::history::{Grouping, Store, Usage};
use crate::text::one_line;

/// In Unix milliseconds.
pub fn since(text: &str) -> anyhow::Result<i64> {
    let now = ZonedDateTime::now();
    let day = || text.parse::<Date>().ok()?.to_zoned_datetime(now.time_zone().clone()).ok();
    let ago = || now.checked_sub(text.parse::<Span>().ok()?.abs()).ok();
    let start =
        day().or_else(ago).context("give a span such as 7d or 12h, or a day such as 2026-12-31")?;
    Ok(start.timestamp().as_millisecond())
}

pub fn show(store: &Store, since_ms: i64, as_json: bool) -> anyhow::Result<()> {
    let days = store.usage(since_ms, Grouping::DayAndProject)?;
    if as_json {
        let named = |([day, project], usage): ([String; 2], Usage)| {
            let mut all = json!(usage);
            (all["day"], all["project"]) = (json!(day), json!(project));
            all
        };
        return ui::json(&Vec::from_iter(days.into_iter().map(named)));
    }
    let Some((_, total)) = store.usage(since_ms, Grouping::All)?.pop() else {
        ui::remark("No runs in that time.");
        return Ok(());
    };
    let row = |([day, project], usage): &([String; 2], Usage)| {
        let [input, cached, output, cost] = sums(usage);
        [day.clone(), usage.runs.to_string(), input, cached, output, cost, one_line(project, 500)]
    };
    ui::table(
        ["DAY", "RUNS", "IN", "CACHED", "OUT", "COST", "PROJECT"],
        &Vec::from_iter(days.iter().map(row)),
    )?;
    ui::remark("");
    let models = store.usage(since_ms, Grouping::Model)?;
    for (name, usage) in models
        .iter()
        .map(|([_, model], usage)| (one_line(model, 80), usage))
        .chain([("Total".into(), &total)])
    {
        let [input, cached, output, cost] = sums(usage);
        ui::remark(format_args!("{name}: {input} in, {cached} cached, {output} out, {cost}"));
    }
    ui::remark(format_args!(
        "DSH handled {} tokens. Callers read {} characters of reports.",
        total.tokens.total(),
        total.read_chars
    ));
    if let count @ 1.. = total.uncounted_runs {
        ui::remark(format_args!(
            "+ marks sums that are too low: {count} of the runs used tokens that the provider \
             never counted out."
        ));
    }
    if let count @ 1.. = total.unpriced_runs {
        ui::remark(format_args!(
            "The cost leaves out {count} of the runs, whose models had no price."
        ));
    }
    Ok(())
}

fn sums(usage: &Usage) -> [String; 4] {
    let (Tokens { input, cached, output }, more) =
        (usage.tokens, if usage.uncounted_runs > 0 { "+" } else { "" });
    let cost = usage.cost.map_or("-".into(), |cost| format!("{cost}{more}"));
    [format!("{input}{more}"), format!("{cached}{more}"), format!("{output}{more}"), cost]
}
