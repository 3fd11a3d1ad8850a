//! A run's tokens, their cost and their limit.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::Price;
use crate::dsh::{Dollars, Used};
use crate::history::LiveRun;
use crate::run::{ErrorCode, RunError};

pub struct Meter {
    live: Arc<LiveRun>,
    prices: BTreeMap<String, Price>,
    max_tokens: u64,
    /// None once a model without a price has been used.
    cost: Option<Dollars>,
}

impl Meter {
    pub fn new(live: Arc<LiveRun>, prices: BTreeMap<String, Price>, max_tokens: u64) -> Self {
        Self { live, prices, max_tokens, cost: Some(Dollars::default()) }
    }

    pub fn allow_request(&self) -> Result<(), RunError> {
        let (used, limit) =
            (self.live.header().tokens.unwrap_or_default().total(), self.max_tokens);
        if limit > 0 && used >= limit {
            return Err(ErrorCode::Budget.because(format!(
                "stopped at {used} tokens, with a limit of {limit}. Its work is kept: go on with \
                 dsh_continue, which takes a maxTokens of its own."
            )));
        }
        self.live.edit(|header| header.uncounted_requests += 1);
        Ok(())
    }

    pub fn count(&mut self, used: &Used) {
        // The provider bills no request that it refused, or that never reached it.
        let was_refused = !used.answered
            && used.failure.as_ref().is_some_and(|it| it.code != "ABORTED" && it.code != "TIMEOUT");
        self.live.edit(|header| {
            if let Some(tokens) = used.usage {
                let both = self.cost.zip(self.prices.get(&used.model));
                self.cost = both.map(|(so_far, price)| Dollars(so_far.0 + tokens.cost(price).0));
                *header.tokens.get_or_insert_default() += tokens;
                header.cost = self.cost;
            }
            if used.usage.is_some() || was_refused {
                header.uncounted_requests = header.uncounted_requests.saturating_sub(1);
            }
        });
    }
}
