//! Probes a gateway's agents for as long as the gateway is in use.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::agents::{Gateway, RegisteredAgent};
use super::config::GatewayConfig;

/// For how many intervals a gateway goes on probing after its last use.
const INTERVALS_AFTER_LAST_USE: u32 = 10;

pub(super) async fn probe_while_used(gateway: Arc<Gateway>) {
    tokio::select! {
        () = keep_probing(&gateway) => {}
        () = until_unused(&gateway) => {}
    }
}

/// Probes all agents at once. From then on each has its own timer, so that one that hangs delays no other's probes.
async fn keep_probing(gateway: &Gateway) {
    let mut timers = Vec::new();
    for agent in gateway.registered() {
        timers.push(probe_periodically(agent, &gateway.config));
    }
    tokio::join!(gateway.refresh_unless_recent(), join_all(timers));
    // Only a gateway without agents gets here, and it too is kept until it is unused.
    std::future::pending::<()>().await;
}

async fn probe_periodically(agent: RegisteredAgent<'_>, config: &GatewayConfig) {
    loop {
        tokio::time::sleep(with_jitter(config.probe_interval)).await;
        agent.peer.probe(agent.client, config.probe_timeout).await;
    }
}

/// A duration that is up to a tenth shorter or longer, at random.
fn with_jitter(duration: Duration) -> Duration {
    let random_byte = uuid::Uuid::new_v4().as_bytes()[0];
    duration.mul_f64(0.9 + 0.2 * f64::from(random_byte) / 255.0)
}

/// A gateway is in use while anyone but the prober holds it.
async fn until_unused(gateway: &Arc<Gateway>) {
    let interval = gateway.config.probe_interval;
    while gateway.unused_for() < interval * INTERVALS_AFTER_LAST_USE {
        tokio::time::sleep(interval).await;
        if Arc::strong_count(gateway) > 1 {
            gateway.mark_used();
        }
    }
}
