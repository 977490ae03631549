package io.github.picketlock;

import java.io.IOException;
import java.net.http.HttpResponse;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Flow;
import java.util.function.Consumer;

/** Parses a reply's JSON objects, on HttpClient's thread. */
final class ReplyReader implements HttpResponse.BodySubscriber<Void> {
    /** The view of a lock with 1,000 holders and the largest values, all escaped, is about 27 MB. */
    private static final int MAX_PENDING_BYTES = 32 << 20;

    private final boolean byLine;
    private final Consumer<List<Json>> onObjects;
    private final Consumer<Throwable> onEnd;
    private final CompletableFuture<Void> done = new CompletableFuture<>();
    private Flow.Subscription subscription;
    private byte[] pending = new byte[0];
    private int length;

    /**
     * With byLine, onObjects is called for every piece that arrives, with the lines that it completes, which may be
     * none. Otherwise it is called at the end. onEnd is called once, with null or a failure.
     */
    ReplyReader(boolean byLine, Consumer<List<Json>> onObjects, Consumer<Throwable> onEnd) {
        this.byLine = byLine;
        this.onObjects = onObjects;
        this.onEnd = onEnd;
    }

    @Override
    public CompletionStage<Void> getBody() {
        return done;
    }

    @Override
    public void onSubscribe(Flow.Subscription newSubscription) {
        subscription = newSubscription;
        subscription.request(Long.MAX_VALUE);
    }

    @Override
    public void onNext(List<ByteBuffer> buffers) {
        try {
            int before = length;
            for (ByteBuffer buffer : buffers) {
                append(buffer);
            }
            if (byLine) {
                int end = length;
                while (end > before && pending[end - 1] != '\n') {
                    end--;
                }
                deliver(end > before ? end : 0);
            }
        } catch (IOException e) {
            onError(e);
            subscription.cancel();
        }
    }

    @Override
    public void onComplete() {
        try {
            if (length > 0) {
                deliver(length);
            }
            onError(null);
        } catch (IOException e) {
            onError(e);
        }
    }

    @Override
    public void onError(Throwable failure) {
        if (!done.isDone()) {
            onEnd.accept(failure);
            done.complete(null);
        }
    }

    private void append(ByteBuffer buffer) throws IOException {
        int size = buffer.remaining();
        if (length + size > MAX_PENDING_BYTES) {
            throw new IOException("the reply is too long");
        }
        if (length + size > pending.length) {
            pending = Arrays.copyOf(pending, Math.max(length + size, 2 * pending.length));
        }
        buffer.get(pending, length, size);
        length += size;
    }

    private void deliver(int end) throws IOException {
        List<Json> objects = end == 0 ? List.of() : Json.parseAll(pending, end);
        System.arraycopy(pending, end, pending, 0, length - end);
        length -= end;
        onObjects.accept(objects);
    }
}
