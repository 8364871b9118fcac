package mysql

import (
	"cmp"
	"context"
	"database/sql"
	"errors"

	driver "github.com/go-sql-driver/mysql"

	"github.com/penstock-buffer/penstock/sinksdk"
)

// connection is a single one: a pool would replace a broken connection in the
// middle of a transaction, and the rest would run outside it.
type connection struct {
	*sql.Conn
	pool *sql.DB
}

// connect reads the settings anew, and so sees renewed secrets and certificates.
func connect(ctx context.Context, config sinksdk.Config) (connection, error) {
	settings, err := driverSettings(config)
	if err != nil {
		return connection{}, err
	}
	password, err := config.Secret("password")
	if err != nil {
		return connection{}, err
	}
	settings.Passwd = cmp.Or(password, settings.Passwd)
	connector, err := driver.NewConnector(settings)
	if err != nil {
		return connection{}, err
	}
	pool := sql.OpenDB(connector)
	conn, err := pool.Conn(ctx)
	if err != nil {
		return connection{}, errors.Join(err, pool.Close())
	}
	return connection{conn, pool}, nil
}

func (c connection) close() error {
	_ = c.Close() // fails only if the connection broke, and so is closed already
	return c.pool.Close()
}

func (c connection) run(ctx context.Context, statement string) error {
	_, err := c.ExecContext(ctx, statement)
	return err
}

// query runs one statement and returns its rows as text, with "" for NULL.
func (c connection) query(ctx context.Context, statement string, args ...string) ([][]string, error) {
	parameters := make([]any, len(args))
	for i, arg := range args {
		parameters[i] = arg
	}
	rows, err := c.QueryContext(ctx, statement, parameters...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	values, targets := make([]sql.NullString, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	var result [][]string
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return nil, err
		}
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = value.String
		}
		result = append(result, row)
	}
	return result, rows.Err()
}
