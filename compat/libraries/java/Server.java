import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;

/** Where the server's TLS port is, and how to be let in. */
record Server(String host, int port, String password) {
  static Server fromEnvironment() throws IOException, GeneralSecurityException {
    trust(Path.of(System.getenv("LOCK_CA")));
    int port = Integer.parseInt(System.getenv("LOCK_PORT"));
    return new Server("127.0.0.1", port, System.getenv("LOCK_PASSWORD"));
  }

  RedisStandaloneConfiguration forSpring() {
    var configuration = new RedisStandaloneConfiguration(host, port);
    configuration.setPassword(password);
    return configuration;
  }

  /** Replaces the JVM's default trust store, which all three clients use. */
  private static void trust(Path ca) throws IOException, GeneralSecurityException {
    KeyStore store = KeyStore.getInstance("JKS");
    store.load(null, null);
    Path file = ca.resolveSibling("ca.jks");
    try (var in = Files.newInputStream(ca);
        var out = Files.newOutputStream(file)) {
      var certificate = CertificateFactory.getInstance("X.509").generateCertificate(in);
      store.setCertificateEntry("ca", certificate);
      store.store(out, new char[0]);
    }
    System.setProperty("javax.net.ssl.trustStore", file.toString());
  }
}
