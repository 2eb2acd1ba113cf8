//! Advice for a changing set of pools.

use std::collections::HashMap;

use super::{Advice, Advisor};
use crate::Pool;

/// An advisor for each pool, with its latest advice.
#[derive(Debug, Default)]
pub(super) struct Advisors(HashMap<String, (Advisor, Option<Advice>)>);

impl Advisors {
    /// Each pool's latest advice, in order. Pools that are not among them are forgotten.
    pub(super) fn latest(&mut self, pools: &[Pool]) -> Vec<Option<Advice>> {
        let mut known = std::mem::replace(&mut self.0, HashMap::with_capacity(pools.len()));
        let advise = |pool: &Pool| {
            let (mut advisor, earlier) = known.remove(pool.name()).unwrap_or_else(|| (Advisor::new(pool), None));
            let advice = advisor.advise(pool).or(earlier);
            self.0.insert(pool.name().to_owned(), (advisor, advice.clone()));
            advice
        };
        pools.iter().map(advise).collect()
    }
}
