//! Reads `wait://` nodes, and the `timeout` that they share with human steps.
//!
//! Each of their keys may stand in the node or in its `config`. A wait's time may hold references, and so is an input.

use jiff::tz::TimeZone;

use super::loader::Loader;
use super::placeholder::Place;
use crate::document::{Fields, Item, Read};
use crate::model::Timestamp;
use crate::workflow::{Agent, InputValue, Node, OnTimeout, Wait, parse_duration, parse_time, setting_input};

const ON_TIMEOUT: &[(&str, OnTimeout)] = &[("fail", OnTimeout::Fail), ("continue", OnTimeout::Continue)];

impl Loader<'_> {
    pub(super) fn wait(&mut self, item: &Item, target: &str) -> Option<Wait> {
        match target {
            "time" => Some(Wait::Time),
            "event" => Some(Wait::Event),
            _ => {
                self.findings
                    .error(&item.span, format!("unknown wait `{target}`"))
                    .hint("use `wait://time` or `wait://event`");
                None
            }
        }
    }

    pub(super) fn read_time_to_wait(
        &mut self,
        wait: Wait,
        node: Fields,
        inputs: &mut Vec<(String, InputValue)>,
    ) -> Option<()> {
        let (own_keys, other_keys) = match wait {
            Wait::Time => (["for", "until"], ["timeout", "on_timeout", "deadline_ms"]),
            Wait::Event => (["timeout", "on_timeout"], ["for", "until", "deadline_ms"]),
        };
        let hint = format!("its keys are `{}` and `{}`", own_keys[0], own_keys[1]);
        if let Some(config) = node.get("config") {
            self.exact_fields(config, &own_keys);
        }
        for key in other_keys {
            if let Some(span) = node.key_span(key) {
                self.findings.error(span, format!("this wait has no `{key}`")).hint(&hint);
            }
        }
        let given = Vec::from_iter(own_keys.iter().filter_map(|&key| Some((key, setting(node, key)?))));
        if wait == Wait::Time && given.len() != 1 {
            self.findings.error(&node.get("agent")?.span, "`wait://time` needs either `for` or `until`");
        }
        for (key, item) in given.into_iter().filter(|(key, _)| *key != "on_timeout") {
            inputs.push((setting_input(key), self.time_value(key, item)));
        }
        Some(())
    }

    /// A time that is known before the run is checked now.
    fn time_value(&mut self, key: &str, item: &Item) -> InputValue {
        let unset_before = self.unset_count;
        let value = self.input_value(item, Place::Input);
        let mut references = Vec::new();
        value.collect_references(&mut references);
        if references.is_empty() && self.unset_count == unset_before {
            let text = value.render_without_references().text().into_owned();
            let problem = if key == "until" {
                parse_time(&text, &TimeZone::UTC, Timestamp(0)).err()
            } else {
                parse_duration(&text).err()
            };
            if let Some(problem) = problem {
                self.findings.error(&item.span, format!("`{text}` {problem}"));
            }
        }
        value
    }

    /// A human step's `timeout` is its deadline.
    pub(super) fn read_timeout(&mut self, node: &mut Node, fields: Fields) {
        let written = ["timeout", "on_timeout"].into_iter().filter_map(|key| Some((key, fields.key_span(key)?)));
        // An agent that could not be read has had its error, and stands here as an echo.
        if matches!(node.agent, Agent::Echo) && node.uri != "local://echo" {
            return;
        }
        if !node.agent.only_waits() {
            for (key, span) in written {
                self.findings
                    .warning(span, format!("only `wait://event` and `human://` use `{key}`"))
                    .hint("use `deadline_ms`");
            }
            return;
        }
        if node.agent.is_human() {
            if let Some(item) = fields.get("timeout")
                && self.is_built_in("timeout")
            {
                node.deadline = self.scalar(item, "a length of time, such as 2h", |text| parse_duration(text).ok());
            }
        } else {
            // Waiting anew is no cure for a wait that has timed out.
            node.retry.attempts = 1;
        }
        if let Some(item) = setting(fields, "on_timeout")
            && self.is_built_in("timeout")
        {
            node.on_timeout = self.choice(item, ON_TIMEOUT).unwrap_or_default();
            if node.deadline.is_none() && setting(fields, "timeout").is_none() {
                self.findings.warning(&item.span, "`on_timeout` has no effect without `timeout`");
            }
        }
    }
}

fn setting<'a>(node: Fields<'a>, key: &str) -> Option<&'a Item> {
    node.get(key).or_else(|| node.get("config")?.get(key))
}
