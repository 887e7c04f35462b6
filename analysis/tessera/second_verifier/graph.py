"""The graph's text and its digest (formats.md; lowering.md, Identifiers)."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from urllib.parse import unquote_to_bytes as decoded

from .circuit import Shape
from .errors import expect
from .node import Node
from .signatures import SIGNATURES
from .transcript import digest, int64

WORD = re.compile(r"[^ \t\r]+")
NAME = re.compile(r"([A-Za-z0-9_.:-]|%[0-9A-Fa-f]{2})+")
NUMBERS = re.compile(r"([-+]?[0-9]+(,[-+]?[0-9]+)*)?")
CONTROL = re.compile(rb"[\x00-\x1f\x7f]")
PORTS = ("input", "tokens", "output")


@dataclass
class Graph:
    nodes: list[Node] = field(default_factory=list)
    tokens: Node | None = None
    stop_tokens: list[int] = field(default_factory=list)
    tokenizer: bytes = b""
    chat_template: bytes = b""

    @staticmethod
    def parse(text: str, read_constant: Callable[[str, Shape], list[int]]) -> Graph:
        graph = Graph()
        tensors: dict[str, Node] = {}
        for words in filter(None, map(WORD.findall, text.split("\n"))):
            node = parse_line(words, tensors, graph.tokens["max"] if graph.tokens else 0)
            if node.operator == "tokens":
                graph.tokens = node
            if node.operator != "output":
                expect(node.name not in tensors, f"the name {node.name} is used twice")
                tensors[node.name] = node
            if node.operator == "constant":
                node.elements = read_constant(node.name, node.shape)
            node.place = len(graph.nodes)
            graph.nodes.append(node)
        expect(len(graph.nodes) <= 2**16, "the graph has too many nodes")
        expect(sum(len(node.elements) for node in graph.nodes) <= 2**26, "too many constants")
        inputs = graph.all("input") + graph.all("tokens")
        expect(not graph.tokens or len(inputs) == 1, "a graph with tokens has another input")
        for ports in (inputs, graph.all("output")):
            check_ports([decoded(node.name) for node in ports])
        return graph

    def all(self, operator: str) -> list[Node]:
        return [node for node in self.nodes if node.operator == operator]

    def admit(self, version: int, what: str) -> None:
        """No operator may have come with a later format than that of a file or a proof."""
        for node in self.nodes:
            first = first_format(node)
            expect(first <= version, f"{node.spelled} needs {what} {first}, not {version}")

    @cached_property
    def base(self) -> list[Node]:
        frozen = [weight for weight in self.all("weight") if not weight["trainable"]]
        return frozen if any(map(adapts, self.nodes)) else []

    @property
    def own_weights(self) -> list[Node]:
        """Those of the model's commitment."""
        return [weight for weight in self.all("weight") if weight["trainable"] or not self.base]

    @cached_property
    def crossings(self) -> dict[Node, Node]:
        """For each node before which just one computed node is still needed, that one."""
        last_user = {operand: node for node in self.nodes for operand in node.operands}
        needed: set[Node] = set()
        found = {}
        for node in self.nodes:
            if len(needed) == 1:
                [found[node]] = needed
            needed.difference_update(x for x in node.operands if last_user[x] is node)
            if node.operands and node in last_user:
                needed.add(node)
        return found

    def digest(self) -> bytes:
        text = "".join(map(canonical_line, self.nodes)).encode()
        hashed = text + b"\0" + b"".join(int64(node.elements) for node in self.nodes)
        counts = [len(self.stop_tokens), len(self.tokenizer), len(self.chat_template)]
        if any(counts):
            hashed += int64(counts + self.stop_tokens) + self.tokenizer + self.chat_template
        return digest(hashed)


def adapts(node: Node) -> bool:
    return node.operator == "weight" and node["trainable"] == 2


def first_format(node: Node) -> int:
    has_slopes = node.operator == "lookup" and len(node.operands) == 3
    for_tuning = adapts(node) or node.gradient or has_slopes
    return 2 if for_tuning else SIGNATURES[node.spelled].first_format


def check_ports(names: list[bytes]) -> None:
    expect(1 <= len(names) <= 16, "a graph needs 1 to 16 inputs, and as many outputs")
    expect(len(set(names)) == len(names), "two ports have one name")
    for name in names:
        expect(b"/" not in name and name != b"." and name[:1] != b":", f"{name!r} names no port")


def canonical_name(node: Node) -> str:
    return node.name if node.operator in PORTS else f":{node.place}"


def canonical_line(node: Node) -> str:
    words = [node.spelled, *map(canonical_name, [node, *node.operands])]
    keys = SIGNATURES[node.spelled].attributes
    words += [f"{key}={','.join(map(str, node.attributes[key]))}" for key in keys]
    words += [f"gradient={','.join(map(str, node.gradient))}"] if node.gradient else []
    return " ".join(words) + "\n"


def parse_gradient(text: str) -> tuple[int, ...]:
    expect(NUMBERS.fullmatch(text) and text.count(",") in (1, 3), "a gradient has 2 or 4 numbers")
    numbers = tuple(map(int, text.split(",")))
    expect(all(abs(scale) <= 256 for scale in numbers[::2]), "a gradient's scale is out of range")
    expect(all(2 <= bits <= 48 for bits in numbers[1::2]), "a gradient's width is out of range")
    return numbers


def parse_line(words: list[str], tensors: dict[str, Node], most_tokens: int) -> Node:
    expect(len(words) >= 2 and words[0] in SIGNATURES, f"{words[0]} starts no valid line")
    operator, name, *rest = words
    signature = SIGNATURES[operator]
    expect(NAME.fullmatch(name) and len(name) <= 255, f"{name} is not a name")
    expect(not CONTROL.search(decoded(name)), f"{name} holds a control character")

    operands = [word for word in rest if "=" not in word]
    expect(len(operands) in signature.operands, f"{name} has the wrong number of operands")
    expect(operands == rest[: len(operands)], f"{name} has an operand after an attribute")
    expect(tensors.keys() >= set(operands), f"{name} has an unknown operand")

    given = dict(word.split("=", 1) for word in rest[len(operands) :])
    expect(len(given) + len(operands) == len(rest), f"{name} repeats an attribute")
    gradient = parse_gradient(given.pop("gradient")) if "gradient" in given else ()
    expect(given.keys() <= signature.attributes.keys(), f"{name} has an unknown attribute")
    attributes = {}
    for key, default in signature.attributes.items():
        text = given.get(key, default)
        expect(text is not None and NUMBERS.fullmatch(text), f"{name} needs numbers for {key}")
        attributes[key] = tuple(int(number) for number in str(text).split(",") if number)

    node = Node(operator, name, [tensors[operand] for operand in operands], attributes)
    node.most_tokens, node.gradient = most_tokens, gradient
    node.shape, node.scale = signature.infer(node)
    node.expect(len(node.shape) <= 6 and min(node.shape, default=1) >= 1, "a wrong shape")
    node.expect(prod(node.shape) <= 2**32 and max((1, *node.shape)) < 2**31, "too many elements")
    node.expect(abs(node.scale) <= 256, "a scale out of range")
    return node
