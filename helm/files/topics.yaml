# Offkilter's own topics, as `offkilter topics` prints them. Those without `partitions` have `topics.partitions`.
readings:
  config: {cleanup.policy: delete, retention.ms: "259200000"}
state:
  config:
    <<: &compacted
      cleanup.policy: compact
      segment.bytes: "33554432"
      segment.ms: "3600000"
      min.cleanable.dirty.ratio: "0.2"
    min.compaction.lag.ms: "120000"
anomalies:
  partitions: 6
  config: {cleanup.policy: delete, retention.ms: "2592000000"}
forecasts:
  partitions: 6
  config: *compacted
rejected:
  partitions: 1
  config: {cleanup.policy: delete, retention.ms: "604800000"}
alerts:
  partitions: 1
  config: {cleanup.policy: delete, retention.ms: "2592000000"}
alert_state:
  partitions: 1
  config: *compacted
inbox:
  partitions: 1
  config: {cleanup.policy: delete, retention.ms: "86400000"}
controls:
  partitions: 1
  config: *compacted
queries:
  partitions: 1
  config: {cleanup.policy: delete, retention.ms: "600000", segment.ms: "600000"}
