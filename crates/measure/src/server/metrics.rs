//! What `sweep` and `probe` read from vLLM's Prometheus page.

use std::collections::BTreeSet;

/// The text of `/metrics`.
pub struct Metrics(pub(super) String);

impl Metrics {
    /// Requests running or waiting, over all engines. `None` if the server does not say.
    pub fn active_requests(&self) -> Option<f64> {
        let total = |name| self.samples(name).map(|(_, value)| value).reduce(|a, b| a + b);
        Some(total("vllm:num_requests_running")? + total("vllm:num_requests_waiting")?)
    }

    /// How many data-parallel engines the server sends requests to.
    pub fn engines(&self) -> usize {
        let samples = self.samples("vllm:num_requests_running");
        BTreeSet::from_iter(samples.map(|(labels, _)| label(labels, "engine"))).len()
    }

    /// The tokens that the KV cache holds, over all engines. `None` if the server does not say.
    pub fn cache_tokens(&self) -> Option<u64> {
        let engines = || self.samples("vllm:cache_config_info").map(|(labels, _)| labels);
        // From 0.24 each engine reports its size in tokens, which for a hybrid model cannot be
        // computed from blocks. `num_gpu_blocks` is already the sum over all engines.
        let stated = engines().filter_map(|labels| label(labels, "kv_cache_size_tokens"));
        let in_blocks =
            |labels| label(labels, "num_gpu_blocks")?.checked_mul(label(labels, "block_size")?);
        stated.reduce(u64::saturating_add).or_else(|| engines().filter_map(in_blocks).max())
    }

    /// The labels and value of each sample of exactly this metric.
    fn samples(&self, name: &'static str) -> impl Iterator<Item = (&str, f64)> {
        self.0.lines().filter_map(move |line| {
            let rest = line.strip_prefix(name)?;
            let (labels, value) = match rest.strip_prefix('{') {
                Some(rest) => rest.rsplit_once('}')?,
                None => ("", rest.strip_prefix(' ')?),
            };
            Some((labels, value.split_whitespace().next()?.parse().ok()?))
        })
    }
}

fn label(labels: &str, name: &str) -> Option<u64> {
    let value = labels.split(',').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
    value.trim_matches('"').parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn engines_are_added_up_and_longer_names_are_not_confused() {
        let metrics = Metrics(
            r#"# HELP vllm:num_requests_running Number of requests.
vllm:num_requests_running{engine="0",model_name="a} b"} 1.0
vllm:num_requests_running{engine="1",model_name="a} b"} 2.0 1700000000
vllm:num_requests_waiting 4
vllm:num_requests_waiting_by_reason{reason="capacity"} 4.0
vllm:cache_config_info{mamba_block_size="7",block_size="16",num_gpu_blocks_override="None",num_gpu_blocks="100"} 1.0"#
                .to_owned(),
        );
        assert_eq!(metrics.active_requests(), Some(7.0));
        assert_eq!(metrics.cache_tokens(), Some(1600));
        assert_eq!(metrics.engines(), 2);
        assert_eq!(Metrics(String::new()).active_requests(), None);
    }

    #[test]
    fn the_cache_of_two_engines_is_counted_once() {
        let tokens = |more: &str| {
            let sample = |engine| {
                let labels = format!(r#"block_size="16",engine="{engine}",num_gpu_blocks="200""#);
                format!("vllm:cache_config_info{{{labels}{more}}} 1.0\n")
            };
            Metrics(sample(0) + &sample(1)).cache_tokens()
        };
        assert_eq!(tokens(""), Some(3200));
        assert_eq!(tokens(r#",kv_cache_size_tokens="None""#), Some(3200));
        assert_eq!(tokens(r#",kv_cache_size_tokens="9000""#), Some(18_000));
    }
}
