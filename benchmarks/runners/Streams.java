import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.amazon.randomcutforest.RandomCutForest;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.processor.api.FixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyProcessorContext;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** Kafka Streams, with a z-score in a cached and logged RocksDB store, or a Random Cut Forest in memory. */
public class Streams {
  record Reading(String device, String metric, double value, long time) {}

  record Anomaly(Reading reading, double score) {}

  static final ObjectMapper JSON = new ObjectMapper();
  static final ObjectReader READER = JSON.readerFor(Reading.class);
  static final AtomicLong COUNT = new AtomicLong();
  static int warmUp;

  abstract static class Detector implements FixedKeyProcessor<byte[], byte[], byte[]> {
    FixedKeyProcessorContext<byte[], byte[]> context;

    /** Scores the value, then learns it. Above 1 is anomalous. */
    abstract double score(String series, double value);

    @Override
    public void init(FixedKeyProcessorContext<byte[], byte[]> context) {
      this.context = context;
    }

    @Override
    public void process(FixedKeyRecord<byte[], byte[]> record) {
      try {
        Reading reading = READER.readValue(record.value());
        double score = score(reading.device() + "/" + reading.metric(), reading.value());
        if (score > 1) {
          context.forward(record.withValue(JSON.writeValueAsBytes(new Anomaly(reading, score))));
        }
        COUNT.incrementAndGet();
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }
  }

  static class ZScore extends Detector {
    static final int WINDOW = 500;
    static final double THRESHOLD = 5;
    KeyValueStore<String, byte[]> store;

    @Override
    public void init(FixedKeyProcessorContext<byte[], byte[]> context) {
      super.init(context);
      store = context.getStateStore("statistics");
    }

    @Override
    double score(String series, double value) {
      byte[] saved = store.get(series);
      ByteBuffer state = ByteBuffer.wrap(saved == null ? new byte[24] : saved);
      long count = state.getLong();
      double mean = state.getDouble();
      double variance = state.getDouble();
      double deviation = value - mean;
      double weight = 1.0 / Math.min(count + 1, WINDOW);
      ByteBuffer learnt = ByteBuffer.allocate(24).putLong(count + 1).putDouble(mean + weight * deviation);
      store.put(series, learnt.putDouble((1 - weight) * (variance + weight * deviation * deviation)).array());
      return count >= warmUp && variance > 0 ? Math.abs(deviation) / Math.sqrt(variance) / THRESHOLD : 0;
    }
  }

  static class Forest extends Detector {
    static final int TREES = 30;
    static final int SHINGLE = 8;
    static final double THRESHOLD = 2;
    final Map<String, RandomCutForest> forests = new HashMap<>();

    @Override
    double score(String series, double value) {
      RandomCutForest forest = forests.computeIfAbsent(series, ignored -> RandomCutForest.builder()
          .numberOfTrees(TREES).dimensions(SHINGLE).shingleSize(SHINGLE).internalShinglingEnabled(true)
          .outputAfter(warmUp - SHINGLE).randomSeed(0).build());
      float[] point = {(float) value};
      double score = forest.getAnomalyScore(point);
      forest.update(point);
      return score / THRESHOLD;
    }
  }

  public static void main(String[] arguments) throws InterruptedException {
    String name = arguments[2];
    warmUp = Integer.parseInt(arguments[4]);
    Properties settings = new Properties();
    settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, arguments[1]);
    settings.put(StreamsConfig.APPLICATION_ID_CONFIG, name);
    settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, (long) (1000 * Double.parseDouble(arguments[3])));
    settings.put(StreamsConfig.STATE_DIR_CONFIG, "state");
    settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);
    settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.ByteArraySerde.class);

    StreamsBuilder builder = new StreamsBuilder();
    var readings = builder.<byte[], byte[]>stream(name + ".source");
    if (arguments[0].equals("zscore")) {
      builder.addStateStore(Stores.keyValueStoreBuilder(
          Stores.persistentKeyValueStore("statistics"), Serdes.String(), Serdes.ByteArray()).withCachingEnabled());
      readings.processValues(ZScore::new, "statistics").to(name + ".anomalies");
    } else {
      readings.processValues(Forest::new).to(name + ".anomalies");
    }
    new KafkaStreams(builder.build(), settings).start();

    for (long last = -1; ; Thread.sleep(50)) {
      long now = COUNT.get();
      if (now != last) {
        System.out.println("progress " + now);
        last = now;
      }
    }
  }
}
