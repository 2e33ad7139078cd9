//! The flags of every command that follows a run.

#[derive(Clone, Copy, clap::Args)]
pub(crate) struct FollowFlags {
    /// Show every node's output
    #[arg(short, long)]
    pub(super) verbose: bool,
    /// Print the run's result alone
    #[arg(short, long, conflicts_with = "verbose")]
    pub(crate) quiet: bool,
}
