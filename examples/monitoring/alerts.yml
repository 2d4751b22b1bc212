# Prometheus rules for `vllm-patch watch`. One job is taken to be one model's replicas.
# The thresholds are starting points: fit them to your traffic.
groups:
  - name: vllm-patch
    rules:
      - record: job_result:vllm_patch_prompt_tokens:rate15m
        expr: sum by (job, result) (rate(vllm_patch_prompt_tokens_total[15m]))
      # With fewer than 100 tokens a second there is no share, and so no alert.
      - record: job_result:vllm_patch_prompt_tokens:share15m
        expr: >-
          job_result:vllm_patch_prompt_tokens:rate15m / on (job) group_left ()
          (sum by (job) (job_result:vllm_patch_prompt_tokens:rate15m) >= 100)
      - record: job:vllm_patch_hits:share15m
        expr: sum by (job) (job_result:vllm_patch_prompt_tokens:share15m{result=~".*_hit"})

      - alert: VllmHitRateFell
        expr: avg_over_time(job:vllm_patch_hits:share15m[6h] offset 1h) - job:vllm_patch_hits:share15m > 0.15
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The hit rate of {{ $labels.job }} is {{ $value | humanizePercentage }} of its prompt tokens below its earlier level.
          description: See which cause of misses has grown.
      - alert: VllmPrefixesChange
        expr: job_result:vllm_patch_prompt_tokens:share15m{result="prefix_changed"} > 0.2
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job }} misses {{ $value | humanizePercentage }} of its prompt tokens because something before them changed."
          description: Run `vllm-patch report` on the trace to see where the prompts differ.
      - alert: VllmCacheTooSmall
        # An idle engine keeps its last prediction.
        expr: >-
          vllm_patch_predicted_hit_ratio{capacity="2x"} - ignoring (capacity) vllm_patch_predicted_hit_ratio{capacity="1x"} > 0.1
          and rate(vllm_patch_requests_total[10m]) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Twice the cache on {{ $labels.instance }} would hit a further {{ $value | humanizePercentage }} of its prompt tokens.
      - alert: VllmStallsWhileServing
        expr: increase(vllm_patch_stall_seconds_total{during="serving"}[10m]) > 5
        labels: {severity: warning}
        annotations:
          summary: An engine on {{ $labels.instance }} stalled for {{ $value | humanizeDuration }} in ten minutes.
          description: Run `vllm-patch report` on the step log to see which batches stalled.
      - alert: VllmLogRowsDropped
        expr: increase(vllm_patch_dropped_rows_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The disk under {{ $labels.log }} on {{ $labels.instance }} cannot keep up, so the metrics lack rows.
      - alert: VllmPatchRevisionsDiffer
        expr: count by (job, patch) (count by (job, patch, revision) (vllm_patch_applied_patch_info)) > 1
        for: 1h # longer than a rollout
        labels: {severity: warning}
        annotations:
          summary: The replicas of {{ $labels.job }} run {{ $value }} revisions of {{ $labels.patch }}.
