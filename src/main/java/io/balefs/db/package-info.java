/**
 * The only package that uses RocksDB. Start with {@link io.balefs.db.RocksStore}, a sorted key-value store that serves
 * both a mount's metadata index and the packer's scratch tables. {@link io.balefs.db.RecoveringDatabase} wraps a store
 * for the index, and replaces the store when it is damaged or its disk is full.
 */
package io.balefs.db;
