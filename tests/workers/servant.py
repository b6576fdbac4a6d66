"""A worker that evaluates what a test sends it."""

import os
import socket
import subprocess
import sys
import time

SECRETS = ["OPENAI_API_KEY", "DATABASE_URL", "TORCH_HUB_TOKEN"]


class Servant:
    def __init__(self):
        self.names = {module.__name__: module for module in (os, socket, subprocess, sys, time)}

    def run(self, code):
        """Statements, and then an expression on the last line."""
        *statements, expression = code.strip().split("\n")
        exec("\n".join(statements), self.names)
        return eval(expression, self.names)


def run(worker, code, timeout=60, **limits):
    return worker.call("run", timeout=timeout, code=code, **limits)
