//go:build core

package main

func extras() extension { return extension{} }
