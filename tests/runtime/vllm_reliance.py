"""Every name in vLLM that the installed Python reads, and the releases that must have it.

An entry is `(files, scope, names)`. The first of `files` that exists is searched, within the class
or `Class.def` called `scope`, or whole if that is empty. The names of a def are its parameters.

Releases are written `FIRST-END`, where `END` is the first one left out and either may be missing.
A name's own releases, as in `name:FIRST-END`, are checked both ways, since the code picks its way
by what is there.
"""

SCHEDULER = "v1/core/sched/scheduler.py v1/core/scheduler.py"
OUTPUT = "v1/core/sched/output.py v1/core/scheduler_output.py v1/core/scheduler.py"
MANAGER = "v1/core/kv_cache_manager.py"
GROUPS = "v1/core/single_type_kv_cache_manager.py"
COORDINATOR = "v1/core/kv_cache_coordinator.py"
INTERFACE = "v1/kv_cache_interface.py"
POOL = "v1/core/block_pool.py"
WORKER = "v1/worker/gpu_worker.py"
WRAPPER = "worker/worker_base.py v1/worker/worker_base.py"
RAY = "v1/executor/ray_executor.py executor/ray_distributed_executor.py"
V0_SCHEDULER = "core/scheduler.py"
V0_MANAGER = "core/block_manager_v2.py core/block_manager.py"
CLI = " ".join(f"entrypoints/{folder}/cli_args.py" for folder in ["common", "launchers", "openai"])

#: By the releases that the entries hold for.
RELIANCE = {
    "-": [
        ("__init__.py", "", "__version__"),
        ("lora/request.py", "LoRARequest", "lora_name"),
        ("envs.py", "", "VLLM_DISABLE_REQUEST_ID_RANDOMIZATION:0.17.0-"),
        ("sampling_params.py", "SamplingParams", "stop min_tokens skip_special_tokens"),
        (
            "config/parallel.py config/__init__.py config.py",
            "ParallelConfig",
            "data_parallel_rank:0.8.0- data_parallel_index:0.14.0-",
        ),
        (
            "config/cache.py config/__init__.py config.py",
            "CacheConfig",
            "block_size enable_prefix_caching num_gpu_blocks",
        ),
    ],
    # V1
    "0.6.4-": [
        (
            SCHEDULER,
            "Scheduler",
            "kv_cache_manager block_size requests running waiting get_request_counts:0.9.1- "
            "schedule _update_request_as_session:0.15.0- "
            "vllm_config:0.8.5- connector:0.8.5- structured_output_manager:0.8.0-",
        ),
        (SCHEDULER, "Scheduler.add_request", "request"),
        (SCHEDULER, "Scheduler._free_request", "request"),
        (SCHEDULER, "Scheduler.update_from_output", "scheduler_output"),
        (
            OUTPUT,
            "SchedulerOutput",
            "scheduled_new_reqs num_scheduled_tokens total_num_scheduled_tokens "
            "scheduled_cached_reqs:0.7.2- scheduled_resumed_reqs:-0.7.2 "
            "scheduled_running_reqs:-0.7.2",
        ),
        (OUTPUT, "NewRequestData", "req_id block_ids num_computed_tokens"),
        (MANAGER, "KVCacheManager", "block_pool enable_caching coordinator:0.9.1-"),
        (MANAGER, "KVCacheManager.get_computed_blocks", "request"),
        (
            "v1/request.py",
            "Request",
            "request_id sampling_params num_prompt_tokens num_output_tokens num_tokens "
            "num_computed_tokens output_token_ids get_finished_reason metrics:-0.7.3 "
            "arrival_time:0.9.2- num_cached_tokens:0.9.0-0.20.0 prefill_stats:0.20.0- "
            "num_preemptions:0.11.1- block_hashes:0.10.1- _kv_block_hashes:0.6.6-0.7.3 "
            "_all_token_ids lora_request cache_salt:0.9.0- mm_features:0.10.2- "
            "prompt_embeds:0.11.0- mm_positions:-0.11.0",
        ),
        ("v1/core/kv_cache_utils.py", "KVCacheBlock", "block_id"),
        ("v1/engine/__init__.py", "EngineCoreRequest", "external_req_id:0.14.0-"),
        ("v1/engine/core.py", "EngineCore", "scheduler model_executor"),
        (WRAPPER, "WorkerWrapperBase", "worker rpc_rank:0.7.0-"),
        ("envs.py", "", "VLLM_USE_V1:-0.11.1"),
        (WORKER, "Worker", "device model_runner compile_or_warm_up_model sample_tokens:0.11.1-"),
        (WORKER, "Worker.__init__", "rank"),
        (WORKER, "Worker.execute_model", "scheduler_output"),
    ],
    "0.6.4-0.7.2": [
        (OUTPUT, "ResumedRequestData", "req_id block_ids num_computed_tokens"),
        (OUTPUT, "RunningRequestData", "req_id new_block_ids"),
    ],
    "0.7.2-": [
        (
            OUTPUT,
            "CachedRequestData",
            "new_block_ids num_computed_tokens req_id:-0.9.2 req_ids:0.9.2- "
            "resumed_from_preemption:-0.14.0 resumed_req_ids:0.11.1-0.34.0",
        ),
    ],
    "0.6.4-0.8.0": [
        (
            MANAGER,
            "KVCacheManager",
            "num_gpu_blocks cached_block_hash_to_block req_to_block_hashes:0.7.3-",
        ),
    ],
    "0.8.0-": [
        (POOL, "BlockPool", "num_gpu_blocks cached_block_hash_to_block hash_block_size:0.12.0-"),
        ("v1/structured_output/__init__.py", "StructuredOutputManager", "tokenizer:0.9.0-"),
    ],
    "0.8.0-0.10.1": [(MANAGER, "KVCacheManager", "req_to_block_hashes")],
    "0.6.5-0.9.1": [("v1/core/kv_cache_utils.py", "BlockHashType", "hash_value")],
    "0.9.1-0.10.2": [("v1/core/kv_cache_utils.py", "BlockHash", "hash_value")],
    "0.8.5-": [
        ("v1/engine/async_llm.py", "AsyncLLM", "engine_core vllm_config"),
        ("config/vllm.py config/__init__.py config.py", "VllmConfig", "parallel_config"),
        (
            "distributed/kv_transfer/kv_connector/v1/base.py",
            "KVConnectorBase_V1",
            "build_connector_meta",
        ),
    ],
    "0.9.1-": [
        (COORDINATOR, "KVCacheCoordinator", "single_type_managers"),
        (GROUPS, "SingleTypeKVCacheManager", "block_size"),
        (GROUPS, "FullAttentionManager.find_longest_cache_hit", "block_pool kv_cache_group_ids"),
    ],
    "0.7.0-0.33.0": [
        (RAY, "RayDistributedExecutor", "forward_dag uses_ray"),
        ("executor/executor_base.py v1/executor/abstract.py", "", "collective_rpc"),
    ],
    "0.20.0-": [
        ("v1/executor/ray_executor_v2.py", "RayExecutorV2", "uses_ray"),
        ("v1/metrics/stats.py", "PrefillStats", "num_cached_tokens"),
    ],
    "0.9.0-": [(MANAGER, "KVCacheManager", "get_block_ids")],
    "0.15.0-": [
        (SCHEDULER, "Scheduler._update_request_as_session", "session update"),
        ("v1/request.py", "Request", "resumable status max_tokens"),
        ("v1/request.py", "RequestStatus", "WAITING_FOR_STREAMING_REQ"),
        ("v1/request.py", "StreamingUpdate", "prompt_token_ids"),
    ],
    "0.11.0-": [(POOL, "BlockHashToBlockMap", "__len__")],
    "0.10.2-": [
        ("multimodal/inputs.py", "MultiModalFeatureSpec", "identifier mm_position"),
        ("multimodal/inputs.py", "PlaceholderRange", "offset length"),
    ],
    "0.8.5-0.35.0": [
        (MANAGER, "KVCacheManager", "use_eagle"),
        (INTERFACE, "KVCacheGroupSpec", "layer_names kv_cache_spec"),
        (INTERFACE, "SlidingWindowSpec", "sliding_window"),
    ],
    "0.23.0-": [(COORDINATOR, "KVCacheCoordinator", "retention_interval")],
    "0.26.0-": [(COORDINATOR, "HybridKVCacheCoordinator", "enable_partial_hash_hits")],
    "0.29.0-": [("config/scheduler.py", "SchedulerConfig", "max_num_queued_reqs")],
    "0.33.0-": [(POOL, "BlockPool", "num_hash_lookahead_tokens")],
    "0.35.0-": [
        (INTERFACE, "KVCacheConfig", "pipeline_stages"),
        (INTERFACE, "KVCacheStage", "bytes_per_block"),
        (INTERFACE, "KVCacheGroup", "manager_config"),
    ],
    "0.22.0-": [("v1/utils.py", "shutdown", "procs timeout")],
    # V0
    "-0.11.0": [
        (V0_SCHEDULER, "Scheduler", "block_manager cache_config running waiting swapped"),
        (V0_SCHEDULER, "Scheduler.add_seq_group", "seq_group"),
        (V0_SCHEDULER, "Scheduler._allocate_and_set_running", "seq_group"),
        (V0_SCHEDULER, "Scheduler._append_slots", "seq_group"),
        (V0_SCHEDULER, "Scheduler._swap_in", "seq_group"),
        (V0_SCHEDULER, "Scheduler._preempt", "seq_group"),
        (V0_SCHEDULER, "Scheduler.fork_seq", "parent_seq child_seq"),
        (V0_SCHEDULER, "Scheduler.free_seq", "seq"),
        (
            V0_SCHEDULER,
            "SchedulerOutputs",
            "scheduled_seq_groups num_prefill_groups num_batched_tokens ignored_seq_groups",
        ),
        (V0_SCHEDULER, "ScheduledSequenceGroup", "seq_group token_chunk_size"),
        (V0_MANAGER, "", "block_allocator block_tables num_total_gpu_blocks"),
        ("core/block/block_table.py", "BlockTable", "blocks"),
        ("core/block/cpu_gpu_block_allocator.py", "CpuGpuBlockAllocator", "_allocators"),
        ("core/block/prefix_caching_block.py", "PrefixCachingBlockAllocator", "_cached_blocks"),
        ("core/block/prefix_caching_block.py", "PrefixCachingBlock", "content_hash"),
        ("utils/__init__.py utils.py", "Device", "GPU"),
        ("sequence.py", "SequenceGroup", "request_id seqs metrics is_finished lora_request"),
        ("sequence.py", "Sequence", "seq_id data status get_prompt_len get_output_len"),
        ("sequence.py", "Sequence", "get_token_ids multi_modal_data"),
        ("sequence.py", "SequenceData", "get_num_computed_tokens"),
        ("sequence.py", "SequenceStatus", "get_finished_reason"),
        ("sequence.py", "RequestMetrics", "arrival_time first_token_time"),
        ("sequence.py", "SequenceGroupMetadata", "is_prompt computed_block_nums block_tables"),
        ("sequence.py", "ExecuteModelRequest", "virtual_engine"),
        ("engine/multiprocessing/engine.py", "MQLLMEngine", "engine"),
        ("engine/llm_engine.py", "LLMEngine", "scheduler scheduler_contexts"),
        ("engine/llm_engine.py", "LLMEngine._process_model_outputs", "ctx"),
        ("engine/async_llm_engine.py", "_AsyncLLMEngine.step_async", "virtual_engine"),
        ("worker/worker.py", "Worker", "rank device"),
        (
            "worker/worker_base.py",
            "LocalOrDistributedWorkerBase.execute_model",
            "execute_model_req",
        ),
    ],
    # The API server, for precache-gate
    "0.6.3-": [
        ("envs.py", "", "VLLM_USE_RUST_FRONTEND:0.22.0-"),
        ("engine/protocol.py", "EngineClient", "generate"),
        (CLI, "", "api_key"),
        (
            "entrypoints/launchers/api_server/app_state.py entrypoints/openai/api_server.py",
            "",
            "engine_client",
        ),
    ],
    "-0.6.5": [("engine/protocol.py", "EngineClient.generate", "request_id")],
    "0.8.3-": [("v1/engine/core_client.py", "", "core_engines")],
    "0.9.1-0.11.1": [("v1/engine/async_llm.py", "AsyncLLM.generate", "data_parallel_rank")],
    "0.6.4-0.8.5": [("v1/engine/async_llm.py", "AsyncLLM", "engine_core")],
}
