import jakarta.jms.*;
import org.apache.activemq.artemis.jms.client.ActiveMQConnectionFactory;
import org.apache.activemq.artemis.json.*;
import org.apache.activemq.artemis.utils.JsonLoader;
import org.apache.qpid.jms.JmsConnectionFactory;

/** A JMS client that answers each line of JSON with another: Qpid's for amqp://, and Artemis's own for tcp://. */
void main() throws Exception {
  var lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
  var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
  for (String line; (line = lines.readLine()) != null; ) {
    var request = JsonLoader.readObject(new StringReader(line));
    String url = request.getString("url");
    ConnectionFactory factory = url.startsWith("tcp") ? new ActiveMQConnectionFactory(url) : new JmsConnectionFactory(url);
    try (var connection = factory.createConnection()) {
      connection.start();
      var session = connection.createSession(request.getBoolean("transacted"), Session.AUTO_ACKNOWLEDGE);
      var queue = session.createQueue(request.getString("queue"));
      var answer = JsonLoader.createArrayBuilder();
      if (request.containsKey("send")) {
        var producer = session.createProducer(queue);
        var messages = request.getJsonArray("send");
        for (int i = 0; i < messages.size(); i++) answer.add(send(session, producer, messages.getJsonObject(i)));
      } else {
        var consumer = session.createConsumer(queue);
        for (Message message; (message = consumer.receiveNoWait()) != null; ) answer.add(describe(message));
      }
      if (session.getTransacted()) session.commit();
      out.println(answer.build());
    } catch (JMSException error) {
      out.println(JsonLoader.createObjectBuilder().add("error", error.toString()).build());
    }
  }
}

String send(Session session, MessageProducer producer, JsonObject given) throws JMSException {
  Message message;
  if (given.containsKey("bytes")) {
    var bytes = session.createBytesMessage();
    bytes.writeBytes(HexFormat.of().parseHex(given.getString("bytes")));
    message = bytes;
  } else if (given.containsKey("map")) {
    var map = session.createMapMessage();
    for (String name : given.getJsonObject("map").keySet()) map.setString(name, given.getJsonObject("map").getString(name));
    message = map;
  } else {
    message = session.createTextMessage(given.getString("text", null));
  }
  var properties = given.getJsonObject("properties");
  if (properties != null) for (String name : properties.keySet()) message.setObjectProperty(name, parse(properties.getString(name)));
  message.setJMSCorrelationID(given.getString("correlation_id", null));
  message.setJMSType(given.getString("type", null));
  if (given.containsKey("reply_to")) message.setJMSReplyTo(session.createQueue(given.getString("reply_to")));
  producer.setDisableMessageID(!given.getBoolean("has_id", true));
  int mode = given.getBoolean("persistent", true) ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT;
  producer.send(message, mode, given.getInt("priority", 4), given.getInt("ttl", 0));
  return String.valueOf(message.getJMSMessageID());
}

/** A property is written with its class, as in Integer:7. */
Object parse(String property) {
  String[] parts = property.split(":", 2);
  return switch (parts[0]) {
    case "Boolean" -> Boolean.valueOf(parts[1]);
    case "Byte" -> Byte.valueOf(parts[1]);
    case "Short" -> Short.valueOf(parts[1]);
    case "Integer" -> Integer.valueOf(parts[1]);
    case "Long" -> Long.valueOf(parts[1]);
    case "Float" -> Float.valueOf(parts[1]);
    case "Double" -> Double.valueOf(parts[1]);
    default -> parts[1];
  };
}

JsonObjectBuilder describe(Message message) throws JMSException {
  var found = JsonLoader.createObjectBuilder();
  switch (message) {
    case TextMessage text when text.getText() != null -> found.add("text", text.getText());
    case BytesMessage bytes -> found.add("bytes", HexFormat.of().formatHex(Objects.requireNonNullElse(bytes.getBody(byte[].class), new byte[0])));
    case MapMessage map -> {
      var entries = JsonLoader.createObjectBuilder();
      for (var names = map.getMapNames(); names.hasMoreElements(); ) {
        String name = (String) names.nextElement();
        entries.add(name, map.getString(name));
      }
      found.add("map", entries);
    }
    default -> {}
  }
  var properties = JsonLoader.createObjectBuilder();
  for (var names = message.getPropertyNames(); names.hasMoreElements(); ) {
    String name = (String) names.nextElement();
    Object value = message.getObjectProperty(name);
    if (value != null) properties.add(name, value.getClass().getSimpleName() + ":" + value);
  }
  if (message.getJMSMessageID() != null) found.add("id", message.getJMSMessageID());
  if (message.getJMSCorrelationID() != null) found.add("correlation_id", message.getJMSCorrelationID());
  if (message.getJMSType() != null) found.add("type", message.getJMSType());
  if (message.getJMSReplyTo() instanceof jakarta.jms.Queue queue) found.add("reply_to", queue.getQueueName());
  return found.add("properties", properties).add("priority", message.getJMSPriority())
      .add("expiration", message.getJMSExpiration()).add("persistent", message.getJMSDeliveryMode() == DeliveryMode.PERSISTENT);
}
