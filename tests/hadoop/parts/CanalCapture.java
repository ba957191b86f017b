import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.serializer.SerializerFeature;
import com.alibaba.otter.canal.common.MQMessageUtils;
import com.alibaba.otter.canal.instance.manager.CanalInstanceWithManager;
import com.alibaba.otter.canal.instance.manager.model.Canal;
import com.alibaba.otter.canal.instance.manager.model.CanalParameter;
import com.alibaba.otter.canal.protocol.ClientIdentity;
import com.alibaba.otter.canal.protocol.FlatMessage;
import com.alibaba.otter.canal.protocol.Message;
import com.alibaba.otter.canal.server.embedded.CanalServerWithEmbedded;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.net.InetSocketAddress;
import java.util.Collections;
import java.util.concurrent.TimeUnit;

/** Runs Canal, and writes its flat messages as its Kafka producer does. The arguments: file, port, user, password. */
class CanalCapture {
    public static void main(String[] arguments) throws Exception {
        PrintStream records = new PrintStream(new FileOutputStream(arguments[0]), true, "UTF-8");
        CanalParameter settings = new CanalParameter();
        settings.setMetaMode(CanalParameter.MetaMode.MEMORY);
        settings.setIndexMode(CanalParameter.IndexMode.MEMORY);
        settings.setDbAddresses(
            Collections.singletonList(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[1]))));
        settings.setDbUsername(arguments[2]);
        settings.setDbPassword(arguments[3]);
        settings.setSlaveId(77L);
        settings.setDetectingEnable(false);
        Canal canal = new Canal();
        canal.setId(1L);
        canal.setName("shop");
        canal.setCanalParameter(settings);

        CanalServerWithEmbedded server = new CanalServerWithEmbedded();
        server.setCanalInstanceGenerator(name -> new CanalInstanceWithManager(canal, "shop\\..*"));
        server.start();
        server.start("shop");
        ClientIdentity client = new ClientIdentity("shop", (short) 1);
        server.subscribe(client);
        while (true) {
            Message message = server.getWithoutAck(client, 50, 100L, TimeUnit.MILLISECONDS);
            if (message.getId() != -1) {
                for (FlatMessage flat : MQMessageUtils.messageConverter(message)) {
                    records.println(JSON.toJSONString(flat, SerializerFeature.WriteMapNullValue));
                }
                server.ack(client, message.getId());
            }
        }
    }
}
