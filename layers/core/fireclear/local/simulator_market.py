"""A made-up market for the demo: trades move positions, and positions use up limits."""

import asyncio
import itertools
import math
import random
from typing import NamedTuple

from fireclear import clock
from fireclear.local.simulator import SimulatedTable

_TICK_SECONDS = 0.1  # one trade each
_TICKS_BETWEEN_BLOCKS = 90
_USUAL_TRADE = 9_000  # at most; only a block trade is larger
_TRADES_KEPT = 200


class _Stock(NamedTuple):
    """Its position follows a wave, so that breaches and recoveries keep coming."""

    symbol: str
    desk: str
    price: float
    peak: int
    period: float  # seconds
    phase: float  # of a whole period


_STOCKS = [
    _Stock("AAPL", "Tech", 230, peak=56_000, period=26, phase=0.1),  # breaches within seconds
    _Stock("MSFT", "Tech", 420, peak=20_000, period=70, phase=0.0),
    _Stock("JPM", "Banks", 240, peak=68_000, period=150, phase=0.1),
    _Stock("GS", "Banks", 570, peak=15_000, period=45, phase=0.5),
    _Stock("XOM", "Energy", 115, peak=62_000, period=110, phase=0.55),
    _Stock("CVX", "Energy", 155, peak=30_000, period=60, phase=0.05),
]
_THRESHOLDS = {"Tech": 17_000_000, "Banks": 21_000_000, "Energy": 9_000_000}

_TRADE = {"id": "Integer", "symbol": "String", "side": "String", "quantity": "Integer"}
_POSITION = {"symbol": "String", "desk": "String", "net_position": "Integer", "price": "Float"}
_LIMIT = {"desk": "String", "value": "Float", "threshold": "Float"}


class Market:
    def __init__(self) -> None:
        self.trades = SimulatedTable(
            _TRADE | {"price": "Float", "at": "Timestamp"}, "id", _TRADES_KEPT
        )
        self.positions = SimulatedTable(_POSITION, "symbol")
        self.limits = SimulatedTable(_LIMIT, "desk")
        self._random = random.Random(1)
        self._prices = {stock: stock.price for stock in _STOCKS}
        self._net_positions = {stock: self._target(stock, 0) for stock in _STOCKS}
        for stock in _STOCKS:
            self._publish(stock)

    async def run(self) -> None:
        for tick in itertools.count(1):
            await asyncio.sleep(_TICK_SECONDS)
            self._trade(tick)

    def _trade(self, tick: int) -> None:
        stock = _STOCKS[tick % len(_STOCKS)]
        shortfall = self._target(stock, tick) - self._net_positions[stock]
        quantity = max(-_USUAL_TRADE, min(_USUAL_TRADE, shortfall)) or 100
        if tick % _TICKS_BETWEEN_BLOCKS == _TICKS_BETWEEN_BLOCKS // 3:
            stock = min(_STOCKS, key=lambda each: abs(self._net_positions[each]))
            quantity = self._random.choice([-100, 100]) * self._random.randint(110, 190)
        self._net_positions[stock] += quantity
        self._prices[stock] = round(stock.price * self._random.gauss(1, 0.001), 2)
        self.trades.commit(
            {
                "id": tick,
                "symbol": stock.symbol,
                "side": "buy" if quantity > 0 else "sell",
                "quantity": abs(quantity),
                "price": self._prices[stock],
                "at": clock.iso(clock.now()),
            }
        )
        self._publish(stock)

    def _target(self, stock: _Stock, tick: int) -> int:
        cycles = tick * _TICK_SECONDS / stock.period + stock.phase
        return round(stock.peak * math.sin(math.tau * cycles) / 100) * 100

    def _publish(self, stock: _Stock) -> None:
        desk, net, price = stock.desk, self._net_positions[stock], self._prices[stock]
        self.positions.commit(
            {"symbol": stock.symbol, "desk": desk, "net_position": net, "price": price}
        )
        value = sum(
            abs(self._net_positions[s]) * self._prices[s] for s in _STOCKS if s.desk == desk
        )
        self.limits.commit({"desk": desk, "value": round(value), "threshold": _THRESHOLDS[desk]})
