"""The circuit of a proof of requests (requests.md, The circuit)."""

from collections.abc import Iterator
from math import prod

from .attention import Stretch
from .choice import Choice, Sampling
from .errors import expect
from .graph import Graph
from .lowering import Lowering
from .node import Node
from .private_prompts import Tie
from .requests import Served
from .tokens import PLACES, Bundle, Schedule, seen_by_head, spans
from .values import Value, join


def logits_of(graph: Graph, vocabulary: int) -> Node:
    output, *others = graph.all("output")
    expect(not others, "a model that answers requests has one output")
    [logits] = output.operands
    if output["integer"]:
        while logits.operator == "reshape":
            [logits] = logits.operands
        expect(logits.operator == "argmax" and prod(logits.shape) == 1, "the output is no token")
        [logits] = logits.operands
    expect(logits.shape[-1:] == (prod(logits.shape),) == (vocabulary,), "the logits are misshapen")
    expect(0 <= logits.scale <= 48, "the logits' scale is out of range")
    return logits


def groups_of(lengths: list[int], sheet: int) -> Iterator[list[Stretch]]:
    """Each group's sequences, laid end to end."""
    group: list[Stretch] = []
    rows = 0
    for number, length in enumerate(lengths):
        if group and not (len(group) < 64 and rows < 4 * sheet and -rows % sheet > rows // 16):
            yield group
            group, rows = [], 0
        group.append(Stretch(number, 0, length, rows))
        rows += length
    yield group


def part_of(stretches: list[Stretch], part: range) -> list[Stretch]:
    """Some of their tokens, counted through all of them in order."""
    found, first = [], 0
    for sequence, place, size, column in stretches:
        skipped, end = max(part.start - first, 0), min(part.stop - first, size)
        if skipped < end:
            found.append(Stretch(sequence, place + skipped, end - skipped, column + skipped))
        first += size
    return found


def lower_requests(lowering: Lowering, served: Served) -> None:
    graph, claim = lowering.graph, lowering.claim
    schedule, logits = Schedule(graph, claim), logits_of(graph, served.vocabulary)
    tie = Tie(served, claim.subject, claim.data) if claim.data else None
    for group in groups_of([each.length for each in served.requests], schedule.sheet_size):
        Group(lowering, schedule, served, logits, group).lower(tie)


class Group(Bundle):
    def __init__(
        self,
        lowering: Lowering,
        schedule: Schedule,
        served: Served,
        logits: Node,
        members: list[Stretch],
    ) -> None:
        self.rows = sum(member.size for member in members)
        super().__init__(lowering, schedule, self.rows)
        self.served, self.logits, self.members = served, logits, members

    def up_to_logits(self, nodes: list[Node]) -> list[Node]:
        return [node for node in nodes if node.place <= self.logits.place]

    def lower(self, tie: Tie | None) -> None:
        tokens = {}
        for r, *_ in self.members:
            self.circuit.allow_cut()
            request = self.served.requests[r]
            if tie and request.seal:
                prompt = tie.lower(r, *self.lowering.data)
            else:
                prompt = self.public_tokens(request.prompt)
            tokens[r] = join([prompt, self.public_tokens(request.answer)], PLACES)
        for sheet in spans(0, self.rows, self.schedule.sheet_size, self.rows):
            found = part_of(self.members, sheet)
            stretches = [each._replace(column=each.column - sheet.start) for each in found]
            line = join([tokens[r].slice(PLACES, at, size) for r, at, size, _ in stretches], PLACES)
            values = self.lowering.values | {self.line: line}
            self.run(self.up_to_logits(self.schedule.body), values, stretches)
            for alike in self.answering(stretches):
                count = sum(each.size for each in alike)
                for piece in spans(0, count, self.schedule.piece_size, len(sheet)):
                    self.lower_piece(values, part_of(alike, piece))

    def answering(self, stretches: list[Stretch]) -> list[list[Stretch]]:
        """Their answering tokens, by classes of alike requests."""
        classes: dict[tuple[int, ...], list[Stretch]] = {}
        for each in stretches:
            request = self.served.requests[each.sequence]
            part = range(request.prompt_length - 1 - each.place, each.size)
            classes.setdefault(request.manner, []).extend(part_of([each], part))
        return list(classes.values())

    def lower_piece(self, body: dict[Node, Value], stretches: list[Stretch]) -> None:
        head = self.up_to_logits(self.schedule.head)
        needed = [*(x for node in head for x in node.operands), self.logits]
        values = seen_by_head(body, needed, [range(x.column, x.column + x.size) for x in stretches])
        self.run(head, values, stretches)
        self.circuit.allow_cut()
        tokens, draws = [], []
        for r, place, size, _ in stretches:
            request = self.served.requests[r]
            for i in range(
                place + 1 - request.prompt_length, place + 1 - request.prompt_length + size
            ):
                tokens.append(request.answer[i])
                draws.append(request.draw(i))
        choice = Choice(values[self.logits], self.vocabulary, tokens)
        temperature, top_k, top_p = request.manner
        if temperature:
            self.lowering.visit(4096 * (temperature not in self.shared.temperatures))
            Sampling(choice, self.shared, temperature).choose(top_k, top_p, draws)
        else:
            choice.greedy(self.served.within)
