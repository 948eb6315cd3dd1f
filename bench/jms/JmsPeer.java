import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.zaxxer.hikari.HikariDataSource;
import jakarta.jms.*;
import org.apache.activemq.artemis.jms.client.ActiveMQConnectionFactory;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

@JsonIgnoreProperties(ignoreUnknown = true)
public record Order(long id, String customer, long amount, String note) {}

final ObjectReader orders = new ObjectMapper().readerFor(Order.class);

/** The Spring peer, and the client that fills and empties the queues. Arguments: what to do, the broker, a queue. */
void main(String[] arguments) throws Exception {
  var factory = new ActiveMQConnectionFactory(arguments[1] + "?cacheDestinations=true");
  if (arguments[0].equals("listen")) {
    listen(factory, arguments[2], arguments[3], arguments[4], Integer.parseInt(arguments[5]));
    Thread.currentThread().join();
  }
  try (var context = factory.createContext(Session.SESSION_TRANSACTED)) {
    var queue = context.createQueue(arguments[2]);
    int count = 0;
    if (arguments[0].equals("fill")) {
      var producer = context.createProducer();
      for (String line : Files.readAllLines(Path.of(arguments[3]))) {
        producer.send(queue, line);
        if (++count % 5000 == 0) context.commit();
      }
    } else {
      var consumer = context.createConsumer(queue);
      var ids = new StringBuilder();
      for (Message message; (message = consumer.receive(3000)) != null; ) {
        ids.append(parse(message).id()).append('\n');
        if (++count % 5000 == 0) context.commit();
      }
      IO.print(ids);
    }
    context.commit();
  }
}

Order parse(Message message) throws JMSException {
  try { return orders.readValue(message.getBody(String.class)); } catch (IOException e) { throw new UncheckedIOException(e); }
}

/** The row commits, and then the JMS session: at-least-once, in no order, and without the cost of XA. */
void listen(ConnectionFactory factory, String in, String out, String database, int threads) {
  var pool = new HikariDataSource();
  pool.setJdbcUrl(database + "?user=postgres");
  pool.setMaximumPoolSize(Math.min(threads, 32));
  var jdbc = new JdbcTemplate(pool);
  var producers = new ConcurrentHashMap<Session, MessageProducer>();
  var container = new DefaultMessageListenerContainer();
  container.setConnectionFactory(factory);
  container.setDestinationName(in);
  container.setSessionTransacted(true);
  container.setCacheLevel(DefaultMessageListenerContainer.CACHE_CONSUMER);
  container.setConcurrentConsumers(threads);
  container.setMessageListener((SessionAwareMessageListener<Message>) (message, session) -> {
    var order = parse(message);
    jdbc.update("INSERT INTO orders VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING", order.id(), order.customer(), order.amount(), order.note());
    if (!producers.containsKey(session)) producers.put(session, session.createProducer(session.createQueue(out)));
    producers.get(session).send(session.createTextMessage(message.getBody(String.class)));
  });
  container.afterPropertiesSet();
  container.start();
}
