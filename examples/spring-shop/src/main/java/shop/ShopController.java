package shop;

import io.github.picketlock.PicketException;
import java.time.Duration;
import org.springframework.http.HttpStatus;
import org.springframework.http.MediaType;
import org.springframework.http.ResponseEntity;
import org.springframework.web.bind.annotation.ExceptionHandler;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PutMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.RestController;

@RestController
class ShopController {
    private static final Duration MAX_PAYMENT = Duration.ofMinutes(1);

    private final Checkout checkout;

    ShopController(Checkout checkout) {
        this.checkout = checkout;
    }

    @PutMapping("/items/{item}/buyers/{buyer}")
    ResponseEntity<String> buy(
            @PathVariable long item, @PathVariable String buyer, @RequestParam(defaultValue = "PT0.01S") Duration payment)
            throws InterruptedException {
        if (payment.isNegative() || payment.compareTo(MAX_PAYMENT) > 0) {
            return reply(HttpStatus.BAD_REQUEST, "payment must be from PT0S to PT1M");
        }
        return checkout.buy(item, buyer, payment) ? reply(HttpStatus.OK, "sold") : reply(HttpStatus.GONE, "sold out");
    }

    /** The sale may or may not have been recorded. Asking again is safe, since a buyer gets one unit at most. */
    @ExceptionHandler
    ResponseEntity<String> tryAgain(PicketException failure) {
        return reply(HttpStatus.SERVICE_UNAVAILABLE, failure.code() + ": " + failure.getMessage());
    }

    private static ResponseEntity<String> reply(HttpStatus status, String text) {
        return ResponseEntity.status(status).contentType(MediaType.TEXT_PLAIN).body(text + "\n");
    }
}
