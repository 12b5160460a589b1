"""Joins the requests that arrive together. None waits for a timer: a batch is what came during the last."""

import asyncio
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from nettrain.serving.service import BATCH_ROWS, Question, Service

SMALL_BYTES = 1 << 14  # Handling a body of this size does not hold the other connections up.


class _Waiting(NamedTuple):
    question: Question
    is_small: bool  # Its body has at most SMALL_BYTES.
    answer: asyncio.Future[bytes]


class Batcher:
    """Runs one batch at a time. A slow one runs in a thread, so that refusals and /health stay quick."""

    def __init__(self, service: Service) -> None:
        self._service, self._waiting = service, list[_Waiting]()
        self._thread = ThreadPoolExecutor(1)
        self._working: asyncio.Task[None] | None = None

    def answer(self, question: Question, is_small: bool) -> asyncio.Future[bytes]:
        loop = asyncio.get_running_loop()
        self._waiting.append(waiting := _Waiting(question, is_small, loop.create_future()))
        self._working = self._working or loop.create_task(self._work())
        return waiting.answer

    async def _work(self) -> None:
        try:
            while self._waiting:
                await self._let_others_arrive()
                waiting, self._waiting = self._waiting, []
                for batch in batches([each.question for each in waiting]):
                    await self._run([waiting[at] for at in batch])
        finally:
            self._working = None

    async def _let_others_arrive(self) -> None:
        """A request takes two turns of the loop to get here from its socket."""
        count = 0
        while count < (count := len(self._waiting)) < BATCH_ROWS:
            await asyncio.sleep(0)
            await asyncio.sleep(0)

    async def _run(self, batch: list[_Waiting]) -> None:
        questions = [each.question for each in batch]
        if self._service.is_quick and all(each.is_small for each in batch):
            answers = self._service.answer(questions)
        else:
            answers = await asyncio.wrap_future(self._thread.submit(self._service.answer, questions))
        for each, answer in zip(batch, answers, strict=True):
            if each.answer.cancelled():
                continue
            if isinstance(answer, Exception):
                each.answer.set_exception(answer)
            else:
                each.answer.set_result(answer)


def batches(questions: list[Question]) -> list[list[int]]:
    """The places of each batch's questions, which are of one form. The oldest batch comes first."""
    found, filling = list[list[int]](), dict[Hashable, tuple[list[int], int]]()
    for at, question in enumerate(questions):
        batch, rows = filling.get(form := question.form) or ([], 0)
        if form is None or not batch or rows + question.rows > BATCH_ROWS:
            batch, rows = [], 0
            found.append(batch)
        batch.append(at)
        filling[form] = batch, rows + question.rows
    return found
