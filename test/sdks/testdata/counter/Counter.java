import io.github.picketlock.Hold;
import io.github.picketlock.JdbcFence;
import io.github.picketlock.LockLostException;
import io.github.picketlock.Picket;
import io.github.picketlock.StaleTokenException;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.Statement;
import java.time.Duration;

/** One of the workers of TestSlowFourLanguagesShareOneCounter, which describes them. */
public class Counter {
    public static void main(String[] args) throws Exception {
        try (Picket picket = Picket.builder().sessionTtl(Duration.ofSeconds(3)).connect();
                Connection db = DriverManager.getConnection(System.getenv("JDBC_URL"));
                Statement sql = db.createStatement()) {
            db.setAutoCommit(false);
            for (String order = ""; !order.equals("stop"); ) {
                try (Hold hold = picket.lock("counter").acquire()) {
                    JdbcFence.POSTGRESQL.read(db, "counter", hold.token());
                    ResultSet row = sql.executeQuery("SELECT value, command FROM counter");
                    row.next();
                    int value = row.getInt(1);
                    order = row.getString(2);
                    long token = hold.token();
                    db.commit();
                    if (order.equals("pause Java")) {
                        System.out.println("paused");
                        System.in.read();
                    }
                    JdbcFence.POSTGRESQL.write(db, "counter", token);
                    sql.executeUpdate("UPDATE counter SET value = " + (value + 1));
                    db.commit();
                    System.out.println("incremented");
                } catch (StaleTokenException e) {
                    System.out.println("refused");
                } catch (LockLostException e) {
                    db.rollback();
                }
            }
        }
    }
}
