"""Hosts that build vLLM's app themselves. They take the place of the `vllm` command.

$HOST is `app` for one that serves vLLM's app with its own uvicorn. It is `handlers` for one that
takes only the handlers, as Ray Serve does, and `middleware` for such a one that adds the gate.
"""

import os
import sys

import uvicorn
import uvloop
from fastapi import FastAPI
from vllm.entrypoints.common.cli_args import make_arg_parser
from vllm.entrypoints.openai import api_server
from vllm.utils.argparse_utils import FlexibleArgumentParser


def own_app():
    from vllm.entrypoints.generate.api_router import register_generate_api_routers
    from vllm.entrypoints.openai.models.api_router import attach_router

    app = FastAPI()
    attach_router(app)
    register_generate_api_routers(app)
    if os.environ["HOST"] == "middleware":
        from vllm._vpatch.gate.middleware import PrecacheGate

        app.add_middleware(PrecacheGate)
    return app


async def main(args):
    async with api_server.build_async_engine_client(args) as engine:
        tasks = await engine.get_supported_tasks()
        is_vllms = os.environ["HOST"] == "app"
        app = api_server.build_app(args, tasks, engine.model_config) if is_vllms else own_app()
        await api_server.init_app_state(engine, app.state, args, tasks)
        await uvicorn.Server(uvicorn.Config(app, host=args.host, port=args.port)).serve()


if __name__ == "__main__":
    _, model, *flags = sys.argv[1:]
    uvloop.run(
        main(make_arg_parser(FlexibleArgumentParser()).parse_args([f"--model={model}", *flags]))
    )
