import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.messaging.handler.annotation.Payload;
import org.springframework.util.backoff.FixedBackOff;

/** Reads txflow's output as a Spring application does, and prints what it sees. See test_library_spring.py. */
@EnableKafka
public class SpringReader {
  static final String BROKERS = System.getProperty("brokers"), NAME = System.getProperty("name");
  static final CountDownLatch LEFT = new CountDownLatch(Integer.getInteger("lines"));
  static final KafkaTemplate<byte[], byte[]> TEMPLATE = new KafkaTemplate<>(new DefaultKafkaProducerFactory<>(
      Map.of("bootstrap.servers", BROKERS, "linger.ms", 0), new ByteArraySerializer(), new ByteArraySerializer()));

  public static void main(String[] args) throws Exception {
    new AnnotationConfigApplicationContext(SpringReader.class);
    System.exit(LEFT.await(60, TimeUnit.SECONDS) ? 0 : 1);
  }

  static void print(String format, Object... values) {
    System.out.println(format.formatted(values));
    LEFT.countDown();
  }

  @Bean
  ConcurrentKafkaListenerContainerFactory<byte[], byte[]> kafkaListenerContainerFactory() {
    var factory = new ConcurrentKafkaListenerContainerFactory<byte[], byte[]>();
    factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(
        Map.of("bootstrap.servers", BROKERS, "auto.offset.reset", "earliest", "isolation.level", "read_committed"),
        new ByteArrayDeserializer(), new ByteArrayDeserializer()));
    var letters = new DeadLetterPublishingRecoverer(
        TEMPLATE, (record, cause) -> new TopicPartition(NAME + "-spring-dlt", record.partition()));
    factory.setCommonErrorHandler(new DefaultErrorHandler((record, cause) -> {
      letters.accept(record, cause);
      print("buried");
    }, new FixedBackOff(0, 0)));
    return factory;
  }

  /** Also sends the key itself, to see where Java's producer puts it. */
  @KafkaListener(topics = "${name}-wide", groupId = "${name}-records")
  void record(@Payload byte[] value, @Header(KafkaHeaders.RECEIVED_KEY) byte[] key,
      @Header(KafkaHeaders.RECEIVED_PARTITION) int partition) throws Exception {
    int own = TEMPLATE.send(NAME + "-spring-wide", key, value).get().getRecordMetadata().partition();
    print("record %s x%s %d %d", new String(value, StandardCharsets.UTF_8), HexFormat.of().formatHex(key), partition, own);
  }

  @KafkaListener(topics = "${name}-in-dlt", groupId = "${name}-letters")
  void letter(@Header(KafkaHeaders.DLT_ORIGINAL_TOPIC) String topic,
      @Header(KafkaHeaders.DLT_ORIGINAL_PARTITION) int partition, @Header(KafkaHeaders.DLT_ORIGINAL_OFFSET) long offset,
      @Header(KafkaHeaders.DLT_ORIGINAL_TIMESTAMP) long timestamp,
      @Header(KafkaHeaders.DLT_ORIGINAL_TIMESTAMP_TYPE) String timestampType,
      @Header(KafkaHeaders.DLT_ORIGINAL_CONSUMER_GROUP) String group,
      @Header(KafkaHeaders.DLT_EXCEPTION_FQCN) String kind, @Header(KafkaHeaders.DLT_EXCEPTION_CAUSE_FQCN) String code,
      @Header(KafkaHeaders.DLT_EXCEPTION_MESSAGE) String message) {
    print("letter %s %d %d %d %s %s %s %s %s", topic, partition, offset, timestamp, timestampType, group, kind, code,
        message);
  }

  /** Fails where txflow's handler does, so that Spring writes its own letters. */
  @KafkaListener(topics = "${name}-in", groupId = "${name}-rival")
  void input(ConsumerRecord<byte[], byte[]> record) {
    if (new String(record.value(), StandardCharsets.UTF_8).contains("fail")) throw new IllegalStateException("boom");
  }
}
