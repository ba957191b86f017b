import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.util.Properties;

/** Runs Debezium's embedded engine. The arguments are a file for the records, and then settings as name=value. */
class Capture {
    public static void main(String[] arguments) throws Exception {
        PrintStream records = new PrintStream(new FileOutputStream(arguments[0]), true, "UTF-8");
        Properties settings = new Properties();
        for (int position = 1; position < arguments.length; position++) {
            String[] setting = arguments[position].split("=", 2);
            settings.setProperty(setting[0], setting[1]);
        }
        DebeziumEngine.create(Json.class).using(settings).notifying(event -> records.println(event.value())).build().run();
    }
}
