package io.github.picketlock.spring;

import io.github.picketlock.Hold;
import org.springframework.transaction.support.TransactionSynchronization;
import org.springframework.transaction.support.TransactionSynchronizationManager;

/** Keeps a lock until the caller's transaction ends, since the locked method's writes are not committed before then. */
final class ReleaseAfterTransaction implements TransactionSynchronization {
    private final Hold hold;

    private ReleaseAfterTransaction(Hold hold) {
        this.hold = hold;
    }

    /** Returns false, and does nothing, if the thread is in no transaction. */
    static boolean register(Hold hold) {
        boolean inTransaction = TransactionSynchronizationManager.isActualTransactionActive()
                && TransactionSynchronizationManager.isSynchronizationActive();
        if (inTransaction) {
            TransactionSynchronizationManager.registerSynchronization(new ReleaseAfterTransaction(hold));
        }
        return inTransaction;
    }

    @Override
    public void beforeCommit(boolean readOnly) {
        hold.ensureHeld();
    }

    @Override
    public void afterCompletion(int status) {
        LockedAdvisor.releaseNow(hold);
    }
}
