# A light sensor on A0 and an LED on pin 0 of one Bolt module. Put in your module's id and your numbers.
broker: embedded # no Kafka needed, and nothing is kept over a restart
timezone: UTC

bolt: # the key comes from OFFKILTER_BOLT__API_KEY
  poll:
    - {device: &module BOLT1234567, pin: A0, metric: light, every: 10s}

rules:
  - match: {metric: light}
    # A reading may differ from the one before by `factor` standard deviations, taken over `window` readings.
    # The tutorial's own setting is factor 0.5 with no min_change, which fires on plain noise.
    scorers: {zscore: {window: 10, factor: 1.5}}
    min_change: 100
    range: {min: 0, max: 1024}
    stuck: false # a dark room reads 0 for hours

alerts:
  channels:
    led: {type: bolt, device: *module, pin: 0}
    phone: # the token comes from OFFKILTER_ALERTS__CHANNELS__PHONE__AUTH_TOKEN
      type: sms
      account_sid: AC00000000000000000000000000000000
      sender: "+15005550006"
      to: "+15555550100"
      limit: {count: 20, per: 1h}
    log: {type: log}
  routes:
    - to: [led, phone, log]
      match: {metric: light}
      latch: down # darkness turns it on, brightness turns it off, and only a change is told
      titles: {down: "Sudden darkness, LED on", up: "Sudden brightness, LED off"}
      group: off
      repeat: 0
      resolved: false
