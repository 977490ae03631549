package shop;

import io.github.picketlock.spring.Locked;
import java.time.Duration;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import org.springframework.stereotype.Service;

@Service
public class Checkout {
    private static final Logger LOGGER = LoggerFactory.getLogger(Checkout.class);

    private final Stock stock;

    Checkout(Stock stock) {
        this.stock = stock;
    }

    /** Returns whether the buyer has a unit. No transaction is open during the payment, so only the lock spans the sale. */
    @Locked("stock/#{#item}")
    public boolean buy(long item, String buyer, Duration payment) throws InterruptedException {
        Stock.View view = stock.read(item, buyer);
        if (view.alreadyBought() || view.units() == 0) {
            return view.alreadyBought();
        }
        LOGGER.info("Taking a payment for {} ms, with {} units left", payment.toMillis(), view.units());
        Thread.sleep(payment.toMillis()); // stands in for a call to a payment service
        stock.recordSale(item, buyer, view.units() - 1);
        return true;
    }
}
