//! Probes a gateway's agents for as long as it is in use.

use std::sync::Arc;

use futures_util::future::join_all;

use super::Gateway;

/// How many intervals a gateway goes on probing after its last use.
const LINGER: u32 = 10;

pub(super) async fn keep_watch(gateway: Arc<Gateway>) {
    let interval = gateway.config.probe_interval;
    // Each agent has its own rhythm, so that one that hangs delays no other's probes.
    let watch = |agent| {
        let gateway = &gateway;
        async move {
            loop {
                let jitter = 0.9 + 0.2 * f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 255.0;
                tokio::time::sleep(interval.mul_f64(jitter)).await;
                gateway.probe(agent).await;
            }
        }
    };
    let probing = async {
        tokio::join!(gateway.refresh_unless_recent(), join_all((0..gateway.config.agents.len()).map(watch)));
        std::future::pending().await
    };
    let unused = async {
        while gateway.unused_for() < interval * LINGER {
            tokio::time::sleep(interval).await;
            if Arc::strong_count(&gateway) > 1 {
                gateway.mark_used();
            }
        }
    };
    tokio::select! {
        () = probing => {}
        () = unused => {}
    }
}
