//! A run's tokens, their cost and their limit. A child's count for its parent too.

use std::sync::{Arc, Mutex};

use crate::config::{Config, lock};
use crate::dsh::{Dollars, Used};
use crate::history::LiveRun;
use crate::run::{ErrorCode, RunError};

pub struct Meter {
    config: Arc<Config>,
    live: Arc<LiveRun>,
    max_tokens: u64,
    /// None once a model without a price has been used.
    cost: Mutex<Option<Dollars>>,
    parent: Option<Arc<Meter>>,
}

impl Meter {
    pub fn new(
        config: Arc<Config>,
        live: Arc<LiveRun>,
        max_tokens: u64,
        parent: Option<Arc<Self>>,
    ) -> Self {
        Self { config, live, max_tokens, cost: Some(Dollars::default()).into(), parent }
    }

    fn with_parent(&self) -> impl Iterator<Item = &Self> {
        [self].into_iter().chain(self.parent.as_deref())
    }

    pub fn check(&self) -> Result<(), RunError> {
        let spent = |meter: &Self| {
            (meter.live.header().tokens.unwrap_or_default().total(), meter.max_tokens)
        };
        match self.with_parent().map(spent).find(|(used, limit)| (1..=*used).contains(limit)) {
            None => Ok(()),
            Some((used, limit)) => Err(ErrorCode::Budget.because(format!(
                "stopped at {used} tokens, with a limit of {limit}. Its work is kept: go on with \
                 dsh_continue, which takes a maxTokens of its own."
            ))),
        }
    }

    pub fn allow_request(&self) -> Result<(), RunError> {
        self.check()?;
        self.with_parent()
            .for_each(|meter| meter.live.edit(|header| header.uncounted_requests += 1));
        Ok(())
    }

    pub fn count(&self, used: &Used) {
        // The provider bills no request that it refused, or that never reached it.
        let was_refused = !used.answered
            && used.failure.as_ref().is_some_and(|it| it.code != "ABORTED" && it.code != "TIMEOUT");
        let price = self.config.settings.prices.get(&used.model);
        for Self { live, cost, .. } in self.with_parent() {
            live.edit(|header| {
                if let Some(tokens) = used.usage {
                    let mut cost = lock(cost);
                    *cost = cost
                        .zip(price)
                        .map(|(so_far, price)| Dollars(so_far.0 + tokens.cost(price).0));
                    *header.tokens.get_or_insert_default() += tokens;
                    header.cost = *cost;
                }
                if used.usage.is_some() || was_refused {
                    header.uncounted_requests = header.uncounted_requests.saturating_sub(1);
                }
            });
        }
    }
}
