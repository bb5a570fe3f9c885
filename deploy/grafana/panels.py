"""The kinds of panel and variable that the dashboards are made of."""

from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

SOURCE = kinds.DataSourceRef(type_val="prometheus", uid="${datasource}")

_TO_SERIES = (
    "/d/offkilter-series?${datasource:queryparam}&${job:queryparam}"
    "&var-device=${__data.fields.device:percentencode}&var-metric=${__data.fields.metric:percentencode}"
)


def board(name: str, description: str, *parts: Any, until: str = "now") -> dashboard.Dashboard:
    """`parts` are variables and panels, in order."""
    built = (
        dashboard.Dashboard(f"Offkilter: {name}")
        .uid(f"offkilter-{name}")
        .description(description)
        .tags(["offkilter"])
        .time("now-1h", until)
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("Offkilter").type(model.DashboardLinkType.DASHBOARDS).tags(["offkilter"])
        )
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(choice("job", "offkilter_ready").multi(True).include_all(True))
    )
    for number, part in enumerate(parts):
        if isinstance(part, dashboard.QueryVariable):
            built.with_variable(part)
        else:
            built.with_panel(part.id(number + 1))
    return built


def choice(label: str, selector: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def figure(title: str, description: str, query: str, unit: str = "short", alarm: float | None = None) -> Any:
    """One number, red from `alarm` up."""
    return (
        _describe(stat.Panel(), title, description, unit)
        .span(6)
        .height(4)
        .with_target(_query(query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(_thresholds("text", alarm))
    )


def chart(
    title: str, description: str, lines: dict[str, str], unit: str = "short", alarm: float | None = None
) -> Any:
    """`lines` maps each legend to its query. A dashed line marks `alarm`."""
    panel = _describe(timeseries.Panel(), title, description, unit).span(12).height(8)
    for letter, (legend, query) in zip(ascii_uppercase, lines.items(), strict=False):
        panel.with_target(_query(query).ref_id(letter).range().legend_format(legend))
    if alarm is not None:
        dashed = common.GraphThresholdsStyleConfig().mode(kinds.GraphThresholdsStyleMode.DASHED)
        panel.thresholds(_thresholds("transparent", alarm)).thresholds_style(dashed)
    legend = common.VizLegendOptions().show_legend(True).display_mode(kinds.LegendDisplayMode.LIST)
    return panel.legend(legend.placement(kinds.LegendPlacement.BOTTOM)).tooltip(
        common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI)
    )


def paint(panel: Any, colour: str, line: str, lower: str, upper: str) -> Any:
    """Give three lines of a chart one colour, and dot the two that bound the band.

    Grafana's published schema allows only objects as override values, which rules out a fill between them.
    """
    tint = _property("color", {"mode": "fixed", "fixedColor": colour})
    dotted = _property("custom.lineStyle", {"fill": "dash", "dash": [2, 4]})
    return panel.with_override(_named(line), [tint]).with_override(_named(lower, upper), [tint, dotted])


def listing(title: str, description: str, query: str, value: str) -> Any:
    """A table, highest `value` first, whose rows link to the series dashboard."""
    columns = {"excludeByName": {"Time": True}, "renameByName": {"Value": value}}
    return (
        _describe(table.Panel(), title, description, "none")
        .span(12)
        .height(10)
        .with_target(_query(query).instant().format(PromQueryFormat.TABLE))
        .with_transformation(model.DataTransformerConfig(id_val="organize", options=columns))
        .sort_by([common.TableSortByFieldState().display_name(value).desc(True)])
        .data_links([dashboard.DashboardLink("Show the series").url(_TO_SERIES)])
        .no_value("None")
    )


def alert_list(title: str, description: str) -> Any:
    options = {
        "viewMode": "list",
        "groupMode": "default",
        "maxItems": 20,
        "sortOrder": 3,  # by importance
        "alertName": "Offkilter",
        "dashboardAlerts": False,
        "stateFilter": {"firing": True, "pending": True, "error": True, "noData": False, "normal": False},
    }
    panel = dashboard.Panel().type("alertlist").title(title).description(description)
    return panel.options(options).span(12).height(10)


def _describe(panel: Any, title: str, description: str, unit: str) -> Any:
    return panel.title(title).description(description).unit(unit).datasource(SOURCE)


def _query(query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).expr(query).ref_id("A")


def _thresholds(calm: str, alarm: float | None) -> dashboard.ThresholdsConfig:
    steps = [model.Threshold(color=calm)]
    if alarm is not None:
        steps.append(model.Threshold(value=alarm, color="red"))
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def _named(*lines: str) -> model.MatcherConfig:
    return model.MatcherConfig(id_val="byNames", options={"mode": "include", "names": list(lines)})


def _property(name: str, value: dict[str, object]) -> model.DynamicConfigValue:
    return model.DynamicConfigValue(id_val=name, value=value)
