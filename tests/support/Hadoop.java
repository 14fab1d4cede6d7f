import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.service.Service;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;

/** HDFS and YARN in one JVM. MiniYARNCluster would choose its own addresses, so the daemons are started directly. */
public class Hadoop {
    public static void main(String[] args) throws Exception {
        DefaultMetricsSystem.setMiniClusterMode(true);
        NameNode.format(new HdfsConfiguration());
        NameNode.createNameNode(new String[0], new HdfsConfiguration());
        DataNode storage = DataNode.createDataNode(new String[0], new HdfsConfiguration());
        for (Service daemon : new Service[] {new ResourceManager(), new NodeManager()}) {
            daemon.init(new YarnConfiguration());
            daemon.start();
        }
        while (!storage.isDatanodeFullyStarted(true)) {
            Thread.sleep(100);
        }
        System.out.println("Hadoop is ready");
        Thread.currentThread().join();
    }
}
