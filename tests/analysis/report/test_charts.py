from datetime import date, timedelta

from threadsift.analysis.report.charts import over_time, rate_chart
from threadsift.analysis.report.content import Counts

START = date(2020, 1, 1)


def test_years_of_days_make_few_bars_that_lose_no_comment():
    days = [Counts(START + timedelta(n), 2, 2, 1) for n in range(0, 900, 50)]
    period, bars = over_time(days, days[0].day, days[-1].day)
    assert (period, len(bars), sum(bar.comments for bar in bars)) == ("month", 28, 36)


def test_a_period_of_few_comments_does_not_set_the_scale():
    chart = rate_chart([Counts(START, scored=n, flagged=k) for n, k in [(1000, 10), (2, 1), (1000, 20), (0, 0)]])
    assert chart.top == 0.02
    assert [(bar.height, bar.is_thin) for bar in chart.bars] == [(0.5, False), (1, True), (1, False), (0, True)]
