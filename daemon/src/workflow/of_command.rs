//! The workflow that Binex writes around a command that is recorded.

use serde_json::json;

use crate::project::Variables;

/// The id of its one node.
pub(crate) const COMMAND_NODE: &str = "main";
/// The names of its `${user.*}`.
pub(crate) const COMMAND_VAR: &str = "command";
pub(crate) const STDIN_VAR: &str = "stdin";
const BLOCK_VAR: &str = "block";

pub(crate) struct RecordedCommand {
    pub(crate) name: String,
    /// Empty if it is not known, as for a notebook.
    pub(crate) words: Vec<String>,
    pub(crate) budget: Option<f64>,
    /// Which block of `binex.observe` is recorded, counted from 1.
    pub(crate) observed_block: Option<u32>,
}

impl RecordedCommand {
    pub(crate) fn workflow_text(&self) -> String {
        let mut text = format!("name: {}\n", json!(self.name.replace("${", "$${")));
        if let Some(dollars) = self.budget {
            text += &format!("budget: {{max_cost: {dollars}, policy: stop}}\n");
        }
        text += "defaults: {deadline_ms: 0, retry_policy: {max_retries: 1}}
nodes:
  main:
    agent: shell://
    command: eval exec ${user.command}
    stdin: ${user.stdin}
    cwd: .
    on_interrupt: hold
";
        if self.observed_block.is_some() {
            text += "    config:\n      observe: ${user.block}\n";
        }
        text
    }

    pub(crate) fn vars(&self) -> Variables {
        // No argument of a process can have a NUL in it.
        let command = shlex::try_join(self.words.iter().map(String::as_str)).unwrap_or_default();
        let mut vars = Variables::from([(COMMAND_VAR.into(), command), (STDIN_VAR.into(), String::new())]);
        if let Some(block) = self.observed_block {
            vars.insert(BLOCK_VAR.into(), block.to_string());
        }
        vars
    }
}
