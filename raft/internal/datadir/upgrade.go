package datadir

import (
	"context"
	"errors"
	"fmt"
)

// Upgrade migrates the folder to format 2, unless it has that already. Raft may
// use the folder meanwhile. A failure stops the node, but the end of ctx does not.
//
// node.json is written twice. The first write says format 2, which keeps the
// previous release out before anything is written that it would ignore. The
// second clears Migrating, and is the commit point. After a crash between them
// raft.db still holds everything, and Open migrates again from the beginning.
func (d *Dir) Upgrade(ctx context.Context) error {
	d.upgrading.Lock()
	defer d.upgrading.Unlock()
	if d.Identity().migrated() {
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	err := d.migrate(ctx)
	if err != nil && ctx.Err() == nil {
		err = fmt.Errorf("cannot migrate to format 2: %w", err)
		d.config.Fail(err)
	}
	return err
}

func (d *Dir) migrate(ctx context.Context) error {
	if err := d.UpdateIdentity(func(id *Identity) { id.Format, id.Migrating = 2, true }); err != nil {
		return err
	}
	d.config.AfterStep("marked")
	if err := d.moveToSegments(ctx); err != nil {
		return err
	}
	d.config.AfterStep("committed")
	if err := d.Log.DeleteFormat1(); err != nil {
		return err
	}
	d.config.AfterStep("emptied")
	return nil
}

func (d *Dir) moveToSegments(ctx context.Context) (err error) {
	migration, err := d.Log.BeginMigration()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, migration.Close()) }()
	if err := migration.Copy(ctx); err != nil {
		return err
	}
	d.config.AfterStep("copied")
	if err := d.Snapshots.Seal(); err != nil {
		return err
	}
	d.config.AfterStep("snapshot")
	// A second pass leaves only a few entries to copy while appends wait.
	if err := migration.Copy(ctx); err != nil {
		return err
	}
	return migration.Commit(func() error {
		d.config.AfterStep("vote")
		return d.UpdateIdentity(func(id *Identity) { id.Migrating = false })
	})
}
